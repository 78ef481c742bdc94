"""What every other package uses: checks of arguments, options, whole files and progress."""
