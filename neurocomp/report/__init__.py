"""Results in the forms that people read: tables, plots and a page."""
