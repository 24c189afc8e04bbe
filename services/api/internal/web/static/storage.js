// A browser may refuse its storage. Values then last until the page is left.
function over(storage) {
  const unsaved = new Map();
  return {
    get(key) {
      try {
        return unsaved.get(key) ?? storage().getItem(key);
      } catch {
        return null;
      }
    },
    set(key, value) {
      try {
        storage().setItem(key, value);
        unsaved.delete(key);
      } catch {
        unsaved.set(key, value);
      }
    },
  };
}

export const lasting = over(() => localStorage);
export const forThisTab = over(() => sessionStorage);
