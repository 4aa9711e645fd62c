// podregd's stream of changes. A browser has six connections for a site, so its tabs share one
// stream: the tab that opened the newest passes it on to the others.

// A tab that has the stream says so more often than this.
const LONGEST_SILENCE_MS = 6000;

class ChangeStream {
  #listener;
  #tabs = new BroadcastChannel(`podreg ${location.pathname}`);
  #source = null;
  #openedAt = Infinity;
  #heardAt = -Infinity;

  // `listener` has onOpen(), onLoss() and onChange(json).
  constructor(listener) {
    this.#listener = listener;
    this.#tabs.onmessage = ({data}) => document.hidden || this.#hear(data);
  }

  // Call it regularly while the tab is shown.
  keepOpen() {
    if (this.#openedAt < Infinity) this.#tabs.postMessage({openedAt: this.#openedAt});
    else if (performance.now() - this.#heardAt > LONGEST_SILENCE_MS) this.#open();
  }

  close() {
    if (this.#openedAt < Infinity) this.#tabs.postMessage({hasClosed: true});
    this.#drop();
    this.#heardAt = -Infinity;
  }

  #open() {
    if (this.#source) return;
    this.#source = new EventSource("v1/watch");
    this.#source.onopen = () => {
      this.#openedAt = Date.now() + Math.random();
      this.keepOpen();
      this.#listener.onOpen();
    };
    this.#source.onerror = () => {
      this.close();
      this.#listener.onLoss();
    };
    this.#source.onmessage = ({data}) => {
      this.#tabs.postMessage({change: data});
      this.#listener.onChange(data);
    };
  }

  #drop() {
    this.#source?.close();
    this.#source = null;
    this.#openedAt = Infinity;
  }

  #hear({openedAt, hasClosed, change}) {
    if (hasClosed) {
      this.#heardAt = -Infinity;
      this.#open();
    } else if (change) {
      if (this.#openedAt === Infinity) this.#listener.onChange(change);
    } else if (!this.#source || openedAt > this.#openedAt) {
      this.#drop();
      if (this.#heardAt === -Infinity) this.#listener.onOpen();
      this.#heardAt = performance.now();
    }
  }
}
