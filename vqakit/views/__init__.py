"""What a card, a pane or a report section shows, as plain data."""
