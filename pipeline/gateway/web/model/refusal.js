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

/** A refusal of one field, which a form shows beside that field and under its own name for it. */
export class FieldRefusal extends Refusal {
  /**
   * @param {string} field As the hub's command spells it.
   * @param {string} problem Without the field's name.
   * @param {string} [message] For where there is no form.
   */
  constructor(field, problem, message = problem) {
    super(message);
    this.field = field;
    this.problem = problem;
  }
}

/** @param {Record<string, any>} error The gateway's event. */
export function refusalOf({ message, code, field, problem }) {
  return field ? new FieldRefusal(field, problem, message) : new Refusal(message, code);
}

/**
 * What `read` gives. If it refuses, that is a refusal of this field.
 * @template Value @param {string} field @param {() => Value} read
 */
export function readField(field, read) {
  try {
    return read();
  } catch (error) {
    throw error instanceof Refusal ? new FieldRefusal(field, error.message) : error;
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
