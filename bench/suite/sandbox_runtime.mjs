// Anthropic's sandbox-runtime as a library that is set up once. For each line on stdin it runs the script `echo hi`,
// and prints the microseconds to its output. Usage: node sandbox_runtime.mjs PATH_OF_ITS_INDEX_JS
import { spawn } from "node:child_process";
import { once } from "node:events";
import { createInterface } from "node:readline";

const { SandboxManager } = await import(process.argv[2]);
await SandboxManager.initialize({
  network: { allowedDomains: ["api.test"], deniedDomains: [] },
  filesystem: { denyRead: [], allowWrite: ["."], denyWrite: [] },
});
console.log("ready");

for await (const _ of createInterface({ input: process.stdin })) {
  const begun = performance.now();
  const child = spawn(await SandboxManager.wrapWithSandbox("echo hi"), {
    shell: true,
    stdio: ["ignore", "pipe", "inherit"],
  });
  const closed = once(child, "close");
  const [output] = await Promise.race([once(child.stdout, "data"), closed]);
  const elapsed = performance.now() - begun;
  const [status] = await closed;
  SandboxManager.cleanupAfterCommand();
  if (String(output) !== "hi\n" || status !== 0) throw new Error(`the script ended with status ${status}`);
  console.log(Math.round(elapsed * 1000));
}
await SandboxManager.reset();
