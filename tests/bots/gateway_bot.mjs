// A bot on the TypeScript SDK. All that it knows of the gateway is in two environment variables.
import Anthropic from "@anthropic-ai/sdk";

const client = new Anthropic({ defaultHeaders: { "x-ctxadmin-user": process.argv[2], "x-ctxadmin-session": "chat-1" } });
const tools = [{ name: "find_order", input_schema: { type: "object", properties: { number: { type: "string" } } } }];
const messages = [{ role: "user", content: "Where is order 48213?" }];
const request = { model: "claude-sonnet-4-6", max_tokens: 100, tools, messages };

const first = await client.messages.create(request);
messages.push({ role: "assistant", content: first.content });
messages.push({ role: "user", content: [{ type: "tool_result", tool_use_id: first.content[0].id, content: "Shipped" }] });
console.log(await client.messages.stream(request).finalText());

for await (const line of await client.messages.batches.results("msgbatch_1")) console.log(line.result.type);
