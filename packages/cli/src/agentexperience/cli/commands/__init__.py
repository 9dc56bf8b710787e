"""One module for each subcommand, named in `app.COMMANDS` and imported only when it runs."""
