// Talks to `warmcell mcp` through the official SDK, and prints what it got. Usage: SDK_FOLDER PROGRAM
import { createRequire } from "node:module";

const [folder, command] = process.argv.slice(2);
const require = createRequire(`${folder}/`);
const { Client } = require("@modelcontextprotocol/sdk/client/index.js");
const { StdioClientTransport } = require("@modelcontextprotocol/sdk/client/stdio.js");

const client = new Client({ name: "test", version: "1" });
await client.connect(new StdioClientTransport({ command, args: ["mcp"], env: process.env }));
await client.ping();
const call = (name, args) => client.callTool({ name, arguments: args });
const results = [
  await call("write_file", { path: "a.py", content: "print(6 * 6)\n" }),
  await call("edit_file", { path: "a.py", old_string: "6)", new_string: "7)" }),
  ...(await Promise.all([
    call("run_command", { command: "python3 a.py" }),
    call("read_file", { path: "a.py" }),
    call("list_files", {}),
    call("find_files", { pattern: "*.py" }),
    call("grep", { pattern: "7" }),
    call("read_file", { path: "missing" }),
  ])),
];
const { tools } = await client.listTools();
await client.close();
console.log(JSON.stringify({ tools: tools.map((tool) => tool.name), results }));
