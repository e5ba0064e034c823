/** The panes as one picture, with their legends. */

import { Painter } from "./painter.js";

/** @import { Theme } from "./theme.js" */

const CAPTION_PT = 22;

/**
 * @param {HTMLElement} grid @param {Theme} theme @param {{ text: string, colour: string }[]} caption
 * @returns {Promise<Blob | null>}
 */
export function pictureOf(grid, theme, caption) {
  const [canvas, whole] = [document.createElement("canvas"), grid.getBoundingClientRect()];
  const [width, height] = [grid.scrollWidth, grid.scrollHeight + CAPTION_PT].map((pt) =>
    Math.round(pt * devicePixelRatio),
  );
  const painter = new Painter(canvas, theme, width, height);
  /** @param {Element} element */
  const boxOf = (element) => {
    const { left, top, width, height } = element.getBoundingClientRect();
    const [x, y] = [left - whole.left + grid.scrollLeft, top - whole.top + grid.scrollTop];
    return { left: painter.px(x), top: painter.px(y), width: painter.px(width), height: painter.px(height) };
  };
  for (const each of grid.querySelectorAll("canvas")) {
    if (each.width && each.height) painter.context.drawImage(each, boxOf(each).left, boxOf(each).top);
  }
  for (const each of grid.querySelectorAll(".legend span")) {
    const box = boxOf(each);
    painter.text(each.textContent ?? "", box.left, box.top + box.height / 2, getComputedStyle(each).color);
  }
  let x = painter.px(8);
  for (const { text, colour } of caption) {
    painter.text(text, x, height - painter.px(CAPTION_PT / 2), colour);
    x += painter.textWidth(text) + painter.px(16);
  }
  return new Promise((resolve) => canvas.toBlob(resolve));
}
