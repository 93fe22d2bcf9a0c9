"""Normalising, reading answers from replies, and the protocols that grade them."""
