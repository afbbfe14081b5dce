import assert from "node:assert/strict";
import { describe, test } from "node:test";

import { ask } from "./desk.mjs";

describe("status", () => {
  test("shipped", async () => assert.match(await ask("Where is order A1?"), /shipped/));
  test("packed", async () => assert.match(await ask("Where is order B2?"), /packed/));
});

test("cancelled", async () => assert.match(await ask("Is order C3 on its way?"), /cancelled/));

test("refund", { skip: "there are no refunds yet" }, async () => assert.match(await ask("Refund C3."), /refunded/));
