// The dashboard as someone on call uses it: in a hurry, in many tabs, and on a bad line.
"use strict";
const assert = require("node:assert/strict");
const {linesOf} = require("./dashboard.js");

exports.searching = async ({page, shows, search, texts}) => {
  await shows("#totals", "50 services, 2,000 nodes");
  await page.focus("#search");
  for (const key of "127.1.1.1") {
    await page.keyboard.press(key);
    const elements = await page.locator("*").count();
    assert.ok(elements < 3000, `${elements} elements after the key ${key}`);
  }
  await shows("#totals", "2,000 nodes found");
  assert.equal((await texts("td.address"))[0], "127.1.1.1:80");

  await search("service-7 node-39");
  assert.deepEqual(await texts(".toggle .soft, h4 > .soft"), ["1 of 40 nodes", "1 of 40 nodes"]);
  await search("127.9.9.9");
  assert.match((await texts("#not-live li")).join(), /^service-3\s.*\/sick\s.*127\.9\.9\.9:8080/s);
};

// Headless Chromium shows every tab.
const setHidden = ({page}, hidden) =>
  page.evaluate((value) => {
    Object.defineProperty(document, "hidden", {value, configurable: true});
    document.dispatchEvent(new Event("visibilitychange"));
  }, hidden);

exports.tabs = async ({page, need, newTab}) => {
  await page.context().addInitScript(() => {
    const sources = [];
    window.openStreams = () => sources.filter((one) => one.readyState !== one.CLOSED).length;
    window.EventSource = class extends EventSource {
      constructor(url) {
        sources.push(super(url));
      }
    };
  });
  await page.close();
  const tabs = [];
  while (tabs.length < 8) tabs.push(await newTab());
  const streamsOf = (some) => Promise.all(some.map((tab) => tab.page.evaluate("openStreams()")));
  const total = async () => (await streamsOf(tabs)).reduce((sum, streams) => sum + streams);
  const follow = async (some, name) => {
    await tabs[0].becomes(total, 1);
    need(name);
    for (const tab of some) {
      await tab.shows("#services", name);
      await tab.shows("#changes", `create ${name}`);
      assert.deepEqual(await tab.texts("#banner:visible"), []);
    }
  };
  await follow(tabs, "first");

  const [shown, ...hidden] = tabs;
  for (const tab of hidden) await setHidden(tab, true);
  await follow([shown], "second");
  assert.deepEqual(await streamsOf(tabs), [1, 0, 0, 0, 0, 0, 0, 0]);
  let requests = 0;
  for (const tab of hidden) tab.page.on("request", () => ++requests);
  for (let polls = 0; polls < 2; ++polls) await shown.page.waitForRequest("**/v1/health");
  assert.equal(requests, 0);

  await setHidden(hidden[0], false);
  await hidden[0].shows("#services", "second");
  await hidden[0].shows("#changes", "may be missing: this tab was hidden");
  await follow([shown, hidden[0]], "third");
};

exports.slowAnswer = async ({page, need, shows}) => {
  // The page's own pauses, as a loaded machine would stretch any that were timed.
  await page.evaluate(() => {
    const original = setTimeout;
    window.pauses = [];
    window.setTimeout = (run, time) => (pauses.push(time), original(run, time));
  });
  const slowly = async (route) => {
    need("a pod");
    const response = await route.fetch();
    await page.waitForTimeout(3000);
    await route.fulfill({response});
  };
  const answered = page.waitForResponse("**/v1/services");
  await page.route("**/v1/services", slowly, {times: 1});
  await answered;
  await shows("#services", "late");
  await page.waitForResponse("**/v1/services");
  assert.ok(Math.max(...(await page.evaluate("pauses"))) <= 2000);
};

exports.choices = async ({page, need, shows, search, texts, becomes}) => {
  await shows("#totals", "4 nodes");
  const [, ...namespaces] = await texts("#namespace option");
  for (const [index, namespace] of namespaces.entries()) {
    await page.selectOption("#namespace", namespace);
    need(`a change in ${namespace}`);
    const address = `127.0.0.1:${11 * (index + 1)}`;
    await shows("#changes", address);
    await shows("td.address", address);
    assert.deepEqual(await texts("#changes li .update"), ["update"]);
  }

  await page.selectOption("#namespace", namespaces[0]);
  await search("same-id & =é");
  await page.reload();
  assert.equal(await page.inputValue("#search"), "same-id & =é");
  await search("same-id");
  await page.reload();
  await becomes(() => texts("td.address"), ["127.0.0.1:11"]);
  assert.equal(await page.inputValue("#namespace"), namespaces[0]);
  assert.match((await texts("td.share"))[0], /^0\.01\d+%$/);
  assert.deepEqual(await linesOf(page.locator("td.share")), [1]);
};

exports.calls = async ({page, report, shows, texts, becomes}) => {
  assert.deepEqual(await texts(".policy .pair"), ["retries=1", "split=2=25"]);
  assert.deepEqual(await texts(".calls"), []);
  await report("orders", {2: [9000, 0]}, true);
  await report("orders", {1: [800, 0], 2: [104, 96]});
  await becomes(() => texts(".part strong, .calls strong"), ["75%", "80%", "0%", "25%", "20%", "48%"]);
  await shows(".calls", "96 of 200 calls");
  const heightOf = (line) =>
    page.locator(`.plot .${line}`).last().evaluate((path) => 100 - path.getBBox().y);
  assert.deepEqual([await heightOf("measured"), await heightOf("failures")], [20, 48]);
  await page.click(".toggle");
  await shows(".toggle .failing", "9.6% failed");
};
