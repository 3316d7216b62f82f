import { get, known } from "../api.js";
import { alert, amended, card, code, figures, h, link, note, verdict } from "../dom.js";
import { amount, fixed, nameOf, whole } from "../format.js";
import { Component } from "../vendor/preact.mjs";
import { historyCharts } from "./history.js";
import { steps } from "./payout.js";
import { recordCards } from "./record.js";

const SHOWN_ROUNDS = 12;

export default async function member(query, id) {
  const { settled } = known.federation;
  const roundIn = (name) => (/^[1-9]\d*$/.test(query.get(name)) ? Number(query.get(name)) : null);
  const asked = roundIn("round");
  const newest = Math.min(roundIn("until") ?? asked ?? settled, settled);
  const span = { from_round: Math.max(newest - SHOWN_ROUNDS + 1, 0), to_round: newest };
  const [peer, record, rounds] = await Promise.all([get(`peers/${id}`), get(`peers/${id}/record`), get(`peers/${id}/rounds`, span)]);
  const hasDebts = peer.contribution === null; // Under contracts 1 to 3.
  const later = newest + SHOWN_ROUNDS < settled ? newest + SHOWN_ROUNDS : null;
  return [
    h("div", {}, h("h1", {}, h("bdi", {}, nameOf(peer.address))), note(code(peer.address), `, ${peer.status}`)),
    figures(
      ["Rewards", amount(peer.rewards), `${amount(peer.fees)} from fees, ${Number(peer.proceeds) > 0 ? `${amount(peer.proceeds)} from sales, ` : ""}${amount(peer.claimable)} unclaimed`],
      ["Reputation", fixed(peer.reputation, 2), "a newcomer has 0.50"],
      hasDebts ? ["Debt", amount(peer.debt), "comes out of later pay"] : ["Contribution", fixed(peer.contribution, 2), "an average member has 1.00"],
      ["Stake", amount(peer.stake), `${amount(peer.slashed)} slashed`],
      ["Weight", whole(peer.weight)],
    ),
    card("Why it was paid this",
      asked > settled && alert(`Round ${asked} has not settled, so nobody has been paid for it.`),
      !settled && note("No round has settled yet."),
      h("div", {}, rounds.reverse().map((pay) => h(RoundCard, { key: pay.round, pay, newest, isAsked: pay.round === asked }))),
      h("div", { class: "row" },
        newest < settled && h("a", { href: amended({ until: later, round: null }) }, "Later rounds"),
        newest > SHOWN_ROUNDS && h("a", { href: amended({ until: newest - SHOWN_ROUNDS, round: null }) }, "Earlier rounds"))),
    recordCards(query, record),
    await historyCharts([peer.address]),
  ];
}

/** Opens in place. New rounds then wait behind a link, so that it stays where it is. */
class RoundCard extends Component {
  state = { isOpen: this.props.isAsked };

  componentDidUpdate(before) {
    if (this.props.isAsked && !before.isAsked) this.setState({ isOpen: true });
  }

  toggle = (event) => {
    event.preventDefault();
    this.setState({ isOpen: !this.state.isOpen });
    history.replaceState(null, "", amended({ until: this.props.newest }));
  };

  render({ pay }, { isOpen }) {
    const fee = Number(pay.fee) > 0 && `${amount(pay.fee)} in fees`;
    return h("details", { open: isOpen },
      h("summary", { onClick: this.toggle },
        h("strong", {}, `Round ${pay.round}`), " ",
        pay.update ? verdict(pay.update) : h("span", {}, `no update: ${pay.cause}`), " ",
        h("span", {}, `${amount(pay.reward)} tokens`, fee && `, and ${fee}`)),
      isOpen && [h("p", { class: "cause" }, pay.explanation), pay.update && steps(pay.update), h("p", {}, link(`rounds/${pay.round}`, `All of round ${pay.round}`))]);
  }
}
