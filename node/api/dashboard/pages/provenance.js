import { Action, Locked } from "../actions.js";
import { get, getFile, known } from "../api.js";
import { alert, card, code, columns, facts, h, link, memberLink, memberList, refresh, table } from "../dom.js";
import { amount, percent, short } from "../format.js";
import { Pager } from "../pager.js";
import { Audit } from "./audit.js";

export default async function provenance(query, id) {
  const origin = await get(`models/${id ?? known.federation.model}/provenance`);
  const [contributors, lineage] = [new Pager(query, "contributors", 12), new Pager(query, "lineage", 12)];
  return [
    h("h1", {}, origin.round ? `The model of round ${origin.round}` : "The first model"),
    card("Record",
      facts(
        ["CID", code(origin.model)],
        ["Digest", code(origin.digest)],
        ["Transaction", [code(origin.transaction), ` in block ${origin.block}`]],
        ["Attested by", origin.round ? memberList(origin.attesters, 31) : "the owner"],
      ),
      h(Locked, { purpose: "download models and audit with the key" }, h(Download, { origin }))),
    card("Audit", h(Audit, { block: known.federation.block })),
    columns(
      card("Updates in its last step",
        table("Contributors", contributors.slice(origin.contributors.toSorted((a, b) => b.share - a.share)), (one) => one.address, {
          "Member": (one) => memberLink(one.address, `?round=${origin.round}`),
          "Share by weight": (one) => percent(one.share),
          "Reward": (one) => amount(one.reward),
        }),
        contributors.controls),
      card("Lineage",
        table("Lineage", lineage.slice(origin.lineage.toReversed()), (one) => one.model, {
          "Made in": (one) => (one.round ? link(`rounds/${one.round}`, `Round ${one.round}`) : "The first model"),
          "Model": (one) => link(`models/${one.model}`, code(short(one.model))),
        }),
        lineage.controls),
    ),
  ];
}

class Download extends Action {
  async save({ model, round }) {
    const file = await getFile(`models/${model}/file`).catch((error) => {
      if (error.status === 401) refresh(); // The token has changed, so ask for it again.
      throw error;
    });
    const href = URL.createObjectURL(file);
    Object.assign(document.createElement("a"), { href, download: `round-${round}.safetensors` }).click();
    URL.revokeObjectURL(href);
  }

  render({ origin }, { isBusy, problem }) {
    const onClick = () => this.attempt(() => this.save(origin));
    return [h("div", { class: "row" }, h("button", { id: "download", onClick }, isBusy ? "Fetching…" : "Download safetensors")), alert(problem)];
  }
}
