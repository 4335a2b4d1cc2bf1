"""The contracts: messages, the checkpoint manifest and settings."""
