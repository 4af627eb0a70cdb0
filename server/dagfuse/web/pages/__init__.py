"""The routes of each part of the dashboard: its pages, its forms and its JSON."""
