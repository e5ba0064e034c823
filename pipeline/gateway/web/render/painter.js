/** Lines and text on a canvas, in the screen's own pixels, so that nothing is blurred at any display scale. */

/** @import { Theme } from "./theme.js" */

const FONT_PT = 11.5;
const CAPTION_PT = 22;

/** @typedef {{ left: number, top: number, width: number, height: number }} Box */

/**
 * Made anew for each frame of one canvas. Its lengths are in the screen's pixels; `px` converts the style
 * sheet's.
 */
export class Painter {
  /**
   * Clears the canvas, and gives it as many pixels as it covers.
   * @param {HTMLCanvasElement} canvas @param {Theme} theme
   */
  constructor(
    canvas,
    theme,
    width = Math.round(canvas.clientWidth * devicePixelRatio),
    height = Math.round(canvas.clientHeight * devicePixelRatio),
  ) {
    if (canvas.width !== width || canvas.height !== height) [canvas.width, canvas.height] = [width, height];
    this.context = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d", { alpha: false }));
    this.theme = theme;
    this.colours = theme.colours;
    this.width = width;
    this.height = height;
    /** The thinnest line. */
    this.hairPx = Math.max(Math.floor(devicePixelRatio), 1);
    this.context.font = `${FONT_PT * devicePixelRatio}px ${theme.fontFamily}`;
    this.context.textBaseline = "middle";
    this.characterPx = this.textWidth("0");
    this.fill({ left: 0, top: 0, width, height }, this.colours.panel);
  }

  /** @param {number} lengthPt In the style sheet's pixels. */
  px(lengthPt) {
    return Math.round(lengthPt * devicePixelRatio);
  }

  /** @param {Box} box @param {string} colour */
  fill({ left, top, width, height }, colour, opacity = 1) {
    this.context.fillStyle = colour;
    this.context.globalAlpha = opacity;
    this.context.fillRect(left, top, width, height);
    this.context.globalAlpha = 1;
  }

  /** The column of pixels that holds this share of a box's width. @param {Box} box @param {number} share */
  column(box, share) {
    return box.left + Math.min(Math.floor(share * box.width), box.width - 1);
  }

  /** @param {Box} box @param {number} share From the bottom. */
  row(box, share) {
    return box.top + Math.min(Math.floor((1 - share) * box.height), box.height - 1);
  }

  /** @param {Box} box @param {number} x @param {string} colour */
  upright(box, x, colour, isDashed = false) {
    const dashPx = isDashed ? this.px(4) : box.height;
    for (let at = 0; at < box.height; at += 2 * dashPx) {
      const height = Math.min(dashPx, box.height - at);
      this.fill({ left: x, top: box.top + at, width: this.hairPx, height }, colour);
    }
  }

  /** @param {Box} box @param {number} y @param {string} colour */
  level(box, y, colour, isDashed = false) {
    const dashPx = isDashed ? this.px(4) : box.width;
    for (let at = 0; at < box.width; at += 2 * dashPx) {
      const width = Math.min(dashPx, box.width - at);
      this.fill({ left: box.left + at, top: y, width, height: this.hairPx }, colour);
    }
  }

  /** @param {string} text */
  textWidth(text) {
    return this.context.measureText(text).width;
  }

  /**
   * It is moved, or squeezed, to stay on the canvas.
   * @param {string} text @param {number} x @param {number} y @param {string} colour
   * @param {number} anchor 0 puts its left end at `x`, and 1 its right.
   */
  text(text, x, y, colour, anchor = 0, maxPx = this.width) {
    const widthPx = Math.min(this.textWidth(text), maxPx);
    this.context.fillStyle = colour;
    const left = Math.max(Math.min(x - anchor * widthPx, this.width - widthPx), 0);
    this.context.fillText(text, Math.round(left), Math.round(y), Math.max(maxPx, 1));
  }

  /** Dim text that stays legible over a trace. @param {string} text @param {number} x @param {number} y @param {number} anchor */
  note(text, x, y, anchor, colour = this.colours.dim) {
    const width = this.textWidth(text) + this.px(6);
    const left = Math.max(Math.min(x - anchor * width, this.width - width), 0);
    const box = { left, top: y - this.px(8), width, height: this.px(16) };
    this.fill(box, this.colours.plot, 0.8);
    this.text(text, box.left + this.px(3), y, colour);
  }

  /** A letter in a square, which is a marker's handle. @param {string} letter @param {number} x @param {number} y @param {string} colour */
  tag(letter, x, y, colour) {
    const half = this.px(7);
    this.fill({ left: x - half, top: y - half, width: 2 * half, height: 2 * half }, colour);
    this.text(letter, x, y + this.px(0.5), this.colours.plot, 0.5);
  }
}

/**
 * The panes as one picture, with their legends.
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
