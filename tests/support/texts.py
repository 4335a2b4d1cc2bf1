"""Texts that the starter is sure of. Model-written."""

RUDE = "đm thằng chó ngu, cút đi"
RUDER = "địt mẹ bọn mày, lũ súc vật"
POLITE = "Cảm ơn bạn, bài viết rất hay"
KIND = "Chúc cả nhà một ngày vui vẻ"
