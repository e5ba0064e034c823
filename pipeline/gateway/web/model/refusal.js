/** Something that cannot be done, with a message for the user. Any other error is a fault of the page. */
export class Refusal extends Error {
  /**
   * @param {string} message
   * @param {string} [code] The gateway's, or `disconnected`.
   */
  constructor(message, code = "") {
    super(message);
    this.code = code;
  }
}

/**
 * For the `catch` of a question that is asked again anyway.
 * @param {unknown} error
 */
export function ignoreRefusal(error) {
  if (!(error instanceof Refusal)) throw error;
  return undefined;
}
