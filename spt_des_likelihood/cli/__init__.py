"""The `spt-des` command. Each subcommand imports what it needs when run, so that --help is quick."""
