"""The browser and the live monitor."""
