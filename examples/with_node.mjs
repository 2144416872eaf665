// A ticket router in JavaScript. Use it as agent.command="node examples/with_node.mjs".
import { json } from "node:stream/consumers";

const { task, briefing } = await json(process.stdin);
const messages = [
  { role: "system", content: `Name one team for the ticket: atlas, birch, cedar or delta.\n\n${briefing}` },
  { role: "user", content: task.description },
];
const response = await fetch(`${process.env.OPENAI_BASE_URL ?? "https://api.openai.com/v1"}/chat/completions`, {
  method: "POST",
  headers: { Authorization: `Bearer ${process.env.OPENAI_API_KEY}`, "Content-Type": "application/json" },
  body: JSON.stringify({ model: "gpt-5.4", messages }),
});
if (!response.ok) throw new Error(`The API answered ${response.status}.`); // An error, and not a loss.

const { choices, usage } = await response.json();
const reply = choices[0].message;
const chosen = reply.content?.toLowerCase().match(/atlas|birch|cedar|delta/)?.[0];
console.log(
  JSON.stringify({
    steps: [...messages, reply],
    score: chosen === task.data.team ? 1 : 0,
    usage: { input_tokens: usage.prompt_tokens, output_tokens: usage.completion_tokens },
  }),
);
