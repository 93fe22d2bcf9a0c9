"""Answers that are boxes, points or spans of time: their one form, the scales of replies, and their overlap."""
