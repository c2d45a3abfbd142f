// What a reader has typed or drawn and not yet saved. It is kept in the tab at every key press.
export function draftOf(key) {
  return JSON.parse(sessionStorage.getItem(`draft-${key}`) ?? "{}");
}

// Each change gives the draft a new `id`, so that saving drops it only if nothing was added since.
export function changeDraft(key, change) {
  const draft = { ...draftOf(key), ...change, id: `${Date.now()}-${Math.random()}` };
  sessionStorage.setItem(`draft-${key}`, JSON.stringify(draft));
  dispatchEvent(new Event("draft"));
}

export function dropDraft(key, id) {
  if (draftOf(key).id !== id) return;
  sessionStorage.removeItem(`draft-${key}`);
  dispatchEvent(new Event("draft"));
}
