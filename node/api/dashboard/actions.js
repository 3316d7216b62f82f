// Controls that make a request of their own, and show how it went.

import { token } from "./api.js";
import { alert, code, h, refresh } from "./dom.js";
import { Component } from "./vendor/preact.mjs";

/** Its state has what the last try led to, and nothing of earlier ones. */
export class Action extends Component {
  state = { isBusy: false, result: null, problem: null };

  async attempt(work) {
    if (this.state.isBusy) return;
    this.setState({ isBusy: true, result: null, problem: null });
    const outcome = await work().then((result) => ({ result }), (error) => ({ problem: error.message }));
    this.setState({ isBusy: false, ...outcome });
  }
}

/** Shows its children once the server has taken the token. */
export class Locked extends Action {
  componentDidUpdate() {
    if (this.hadFocus && token.get()) this.element.querySelector("button")?.focus();
    this.hadFocus &&= !token.get();
  }

  unlock = (event) => {
    event.preventDefault();
    const secret = new FormData(event.currentTarget).get("token").trim();
    this.hadFocus = true;
    this.attempt(() => token.tryAndKeep(secret).then(refresh));
  };

  render({ purpose, children }, { problem }) {
    const form = h("form", { onSubmit: this.unlock },
      h("div", { class: "row" },
        h("label", { for: "token" }, `To ${purpose}, paste `, code("api.token"), " from the server's folder:"),
        h("input", { type: "password", id: "token", name: "token", autocomplete: "off", required: true, pattern: ".*\\S.*" }),
        h("button", {}, "Unlock")),
      alert(problem));
    return h("div", { ref: (element) => void (this.element = element ?? this.element) }, token.get() ? children : form);
  }
}
