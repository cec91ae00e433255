// Reads a chart from standard input, and prints what Mermaid's own parser makes of it. A bad chart is an error.
import { readFileSync } from "node:fs";
import { JSDOM } from "jsdom";

// Mermaid cleans each label with the help of a document, even when it draws nothing.
globalThis.window = new JSDOM("").window;
globalThis.document = window.document;
const { default: mermaid } = await import("mermaid");

const chart = readFileSync(0, "utf8");
await mermaid.parse(chart);
const { db } = await mermaid.mermaidAPI.getDiagramFromText(chart);
const nodes = Object.fromEntries([...db.getVertices()].map(([id, node]) => [id, node.classes]));
console.log(JSON.stringify({ nodes, edges: db.getEdges().map((edge) => [edge.start, edge.end]) }));
