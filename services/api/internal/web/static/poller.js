const settleMillis = 400;
// The api waits longer than this for a server that is away, and the page must not pass for current meanwhile.
const slowMillis = 6000;

// poller returns a function that asks for a read, and ends after one that began later. read must not fail.
// Reads run one at a time with a pause between them, so that a storm of events costs a few requests a second.
export function poller(read, onSlow = () => {}) {
  let free = Promise.resolve();
  let next;
  return () => {
    if (next) return next;
    next = free.then(async () => {
      next = undefined;
      const timer = setTimeout(onSlow, slowMillis);
      await read();
      clearTimeout(timer);
    });
    free = next.then(() => new Promise((resolve) => { setTimeout(resolve, settleMillis); }));
    return next;
  };
}
