"""What people run: the command line, the console, the MCP server and the demo."""
