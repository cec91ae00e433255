// Copying a result as an image or as markdown, with a download where the browser's clipboard will not take it.

import { h } from "../dom.js";
import { data, outdated } from "./store.js";
import { button, notice, openDialog, toast } from "./widgets.js";

const LONGEST_SIDE = 8000;

/** `element` and `markdown` are functions, and the second may give a promise. */
export const copyButtons = (name, element, markdown) => [
  button("Copy image", () => copy(name, "image/png", imageOf(element())), { class: "plain" }),
  markdown && button("Copy markdown", () => copy(name, "text/plain", textOf(markdown())), { class: "plain" }),
];

async function copy(name, type, blob) {
  const isImage = type === "image/png";
  try {
    // Safari takes the item only while the click is being handled, so it is given as a promise.
    await navigator.clipboard.write([new ClipboardItem({ [type]: blob })]);
    toast(isImage ? "Copied as an image" : "Copied as markdown");
  } catch {
    blob.then(
      (made) => offerDownload(name, made, isImage),
      (error) => toast(`Could not copy. ${error.message}`, { isFailure: true }),
    );
  }
}

async function offerDownload(name, blob, isImage) {
  const href = URL.createObjectURL(blob);
  const download = `${name.replace(/[^\p{L}\p{N}]+/gu, "-")}.${isImage ? "png" : "md"}`;
  const preview = isImage
    ? h("img", { src: href, alt: name })
    : h("textarea.mono", { readonly: true, rows: 12, "aria-label": "Markdown" }, await blob.text());
  const hint = h(
    "p.muted",
    "This browser would not put it on the clipboard. Copy it from here, or download it.",
  );
  openDialog(name, [hint, preview], ["Download", () => h("a", { href, download }).click()]);
}

/** A copy is read without the page, so it says which builds it is of, and whether it may be out of date. */
async function textOf(markdown) {
  const warning = outdated() && `> ⚠️ ${outdated().replace(/[\\`*_<>[\]&@|~$]/g, "\\$&")}\n`;
  const parts = [warning, await markdown, data.origin.markdown];
  return new Blob([parts.filter(Boolean).join("\n")], { type: "text/plain" });
}

/** The browser draws a copy of the element, unscrolled and without its controls, inside an SVG image. */
async function imageOf(element) {
  const copied = h(
    "div.snapshot",
    { style: { "min-width": `${element.offsetWidth}px` } },
    outdated() && notice("warn", outdated()),
    element.cloneNode(true),
    h("p.small.muted.origin", data.origin.text),
  );
  const stage = document.body.appendChild(h("div.offstage", copied));
  const { offsetWidth: width, offsetHeight: height } = copied;
  // XML has no place for control characters.
  const markup = new XMLSerializer()
    .serializeToString(copied)
    .replace(/[\0-\x08\v\f\x0e-\x1f\ufffe\uffff]/g, " ");
  stage.remove();
  const source = `<svg xmlns="http://www.w3.org/2000/svg" width="${width}" height="${height}">
    <style><![CDATA[${document.querySelector("style").textContent}]]></style>
    <foreignObject width="100%" height="100%">${markup.toWellFormed()}</foreignObject></svg>`;
  const image = h("img", { src: `data:image/svg+xml,${encodeURIComponent(source)}` });
  await image.decode();
  const sharpness = Math.min(2, LONGEST_SIDE / Math.max(width, height));
  const canvas = h("canvas", { width: Math.ceil(width * sharpness), height: Math.ceil(height * sharpness) });
  canvas.getContext("2d").drawImage(image, 0, 0, canvas.width, canvas.height);
  return new Promise((resolve) => canvas.toBlob(resolve));
}
