"""One module for each subcommand of rtclf-tools."""
