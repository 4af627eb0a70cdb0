"""The data that clients, pages and the database see. No behaviour lives here."""
