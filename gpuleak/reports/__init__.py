"""One presentation of a diagnosis, and a module for each format that shows it."""
