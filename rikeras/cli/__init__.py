"""The command line: flags -> one typed config -> library calls."""
