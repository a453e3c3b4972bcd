// What a reviewer has typed on a card. It outlasts a visit to another page, and a reload.

import { h } from "./dom.js";

const slot = (key) => `draft\n${key}`;

export const read = (key) => JSON.parse(sessionStorage.getItem(slot(key))) ?? {};

export const write = (key, values) =>
  sessionStorage.setItem(slot(key), JSON.stringify({ ...read(key), ...values }));

export const discard = (key) => sessionStorage.removeItem(slot(key));

export function input(key, name, attributes) {
  const oninput = ({ target }) => write(key, { [name]: target.value });
  return h("input", { id: name, value: read(key)[name], oninput, ...attributes });
}
