mcp_sources = files('calls.c', 'command_tool.c', 'file_tools.c', 'search_tools.c', 'server.c', 'tools.c')
