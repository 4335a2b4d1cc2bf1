"""A YouTube video's or channel's comments, through the Data API v3."""
