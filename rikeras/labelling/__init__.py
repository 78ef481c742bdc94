"""`rikeras label`: a page in the browser, on which a model suggests classes while you label."""
