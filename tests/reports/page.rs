//! The HTML report in a real browser.

use super::browser::Browser;
use super::*;

const MARKUP: &str = "<img src=x><b id='injected'>a-name-that-is-far-too-long-for-one-line-of-a-telephone</b>";

/// The lowest WCAG contrast ratio between any text and the page.
const LOWEST_CONTRAST: &str = r"{
    const linear = (part) => part <= 0.04045 ? part / 12.92 : ((part + 0.055) / 1.055) ** 2.4;
    const light = (colour) => [0.2126, 0.7152, 0.0722]
        .reduce((sum, weight, i) => sum + weight * linear(colour.match(/[\d.]+/g)[i] / 255), 0.05);
    const paper = light(getComputedStyle(document.body).backgroundColor);
    const inks = [...document.body.querySelectorAll('*')].map((it) => light(getComputedStyle(it).color));
    Math.min(...inks.map((ink) => Math.max(ink / paper, paper / ink)))
}";
const PAPER: &str = "getComputedStyle(document.body).backgroundColor";
const UNFOLD: &str = "document.querySelectorAll('details').forEach((it) => it.open = true)";

/// One browser serves every check, since starting it takes longer than they do.
#[test]
fn the_page_works_in_chromium() {
    let page = plan(upgrade(MARKUP, MARKUP).path(), &["--format", "html", "--show-values"]);
    let Some(mut browser) = Browser::showing(&page) else { return };
    for check in [
        loads_nothing_and_shows_markup_as_text,
        filters_by_keyboard,
        reads_in_light_and_dark,
        prints_unfolded,
        fits_a_phone,
        copies_a_rule,
        filters_by_the_clicked_kind_and_goes_back,
        moves_the_focus_with_a_link,
        unfolds_all_that_a_task_names,
    ] {
        check(&mut browser);
        browser.load();
    }
    let fleet = upgrade_of_a_fleet();
    browser.show(&plan(fleet.path(), &["--format", "html"]));
    for check in [
        filters_by_exactly_one_object,
        filters_the_schema_diff,
        keeps_the_filter_in_the_address,
        filters_the_list_of_objects,
        explains_a_filter_that_matches_nothing,
        names_the_crd_of_a_linked_schema_diff,
        uncovers_a_linked_step,
    ] {
        check(&mut browser);
        browser.load();
    }
    browser.show(&plan(fleet.path(), &["--format", "html", "--max-names", "10"]));
    does_not_clear_an_unnamed_object(&mut browser);
    browser.load();
    browser.show(&plan(&testdata("field-renamed"), &["--format", "html", "--rules", "rules.yaml"]));
    copies_the_next_command(&mut browser);
    browser.load();
    reads_without_its_script(&mut browser);
}

/// Types a query, and returns the check of each finding that is left, without the notes.
fn checks_for(browser: &mut Browser, query: &str) -> Value {
    browser.evaluate("document.querySelector('#reset').click(); document.querySelector('search input').focus()");
    browser.call("Input.insertText", json!({"text": query}));
    shown_checks(browser)
}

fn shown_checks(browser: &mut Browser) -> Value {
    browser.evaluate(
        "[...document.querySelectorAll('.finding:not(.note)')].filter((it) => it.checkVisibility()).map((it) => it.dataset.check).sort()",
    )
}

fn filters_by_exactly_one_object(browser: &mut Browser) {
    // By name, city/bus-9 is the last of 25.
    assert_eq!(checks_for(browser, "city/bus-9"), json!(["field-pruned"]));
    assert_eq!(browser.visible(".finding.error .name.match"), 1);
    assert_eq!(browser.visible("#objects tr"), 1);
    assert_eq!(checks_for(browser, "city/bus-14"), json!(["field-pruned", "object-invalid"]));
    for begins_another in ["city/bus-1", "city/bus", "bus-1"] {
        assert_eq!(checks_for(browser, begins_another), json!(["field-pruned"]), "{begins_another}");
    }
    assert_eq!(checks_for(browser, "city/bus-99"), json!([]));
    assert_eq!(checks_for(browser, "coast"), json!(["field-type-changed"]));

    browser.click("button", "Reset");
    browser.click(".name", "city/bus-1");
    assert_eq!(shown_checks(browser), json!(["field-pruned"]));
    assert_eq!(browser.evaluate("document.querySelector('search input').value"), "object:city/bus-1");
}

fn does_not_clear_an_unnamed_object(browser: &mut Browser) {
    assert_eq!(checks_for(browser, "city/bus-9"), json!(["field-pruned"]));
    assert_eq!(browser.visible(".finding.error.maybe"), 1);
    let summary = browser.evaluate("document.querySelector('output').value");
    assert!(summary.as_str().unwrap().contains("may apply"), "{summary}");
    assert_eq!(checks_for(browser, "trams city/bus-9"), json!([]));
}

fn filters_the_schema_diff(browser: &mut Browser) {
    assert_eq!(checks_for(browser, "buses spec.unused"), json!([]));
    assert_eq!(browser.visible(".schema .item"), 1);
    browser.click("button", "Reset");
    assert_eq!(browser.visible(".schema .item"), 0);
    browser.click("button", "Expand all");
    assert_eq!(browser.visible(".schema .item"), 14);
}

fn keeps_the_filter_in_the_address(browser: &mut Browser) {
    browser.evaluate(&format!("{UNFOLD}; scrollTo(0, 2000)"));
    browser.click(".chip", "1 error");
    assert_eq!(shown_checks(browser), json!(["field-pruned"]));
    assert_eq!(browser.evaluate("scrollY <= document.querySelector('main').offsetTop"), true);

    checks_for(browser, "city/bus-14");
    browser.click(".chip", "1 warning");
    let address = browser.evaluate("location.hash");
    browser.load_at(address.as_str().unwrap());
    assert_eq!(shown_checks(browser), json!(["object-invalid"]));
}

fn uncovers_a_linked_step(browser: &mut Browser) {
    let tablet = json!({"width": 768, "height": 300, "deviceScaleFactor": 1, "mobile": false});
    browser.call("Emulation.setDeviceMetricsOverride", tablet);
    browser.load_at("#filter=city%2Fbus-14&at=step-backup__buses_example_com");
    let gap = "document.querySelector('.linked').getBoundingClientRect().top - document.querySelector('search').getBoundingClientRect().bottom";
    let gap = browser.evaluate(gap).as_f64().unwrap();
    assert!((0.0..20.0).contains(&gap), "{gap}");
    assert_eq!(browser.visible(".linked dl"), 1);
}

fn filters_by_the_clicked_kind_and_goes_back(browser: &mut Browser) {
    let chapters = browser.visible(".chapter");
    let double_click = "for (const detail of [1, 2]) \
        document.querySelector('.name').dispatchEvent(new MouseEvent('click', {detail, bubbles: true}))";
    browser.evaluate(double_click);
    std::thread::sleep(std::time::Duration::from_millis(500));
    assert_eq!(browser.evaluate("location.hash"), "");

    // A bus and a tram have this name.
    browser.click(".name", "city/first");
    assert_eq!((chapters, browser.visible(".chapter"), browser.visible("#objects tr")), (2, 1, 1));
    browser.evaluate("history.back()");
    let is_restored = |_| {
        std::thread::sleep(std::time::Duration::from_millis(100));
        browser.visible(".chapter") == 2
    };
    assert!((0..100).any(is_restored));
}

fn moves_the_focus_with_a_link(browser: &mut Browser) {
    browser.click("nav a", "Steps");
    browser.press("Tab");
    assert_eq!(browser.evaluate("document.activeElement.closest('#steps') !== null"), true);
}

fn unfolds_all_that_a_task_names(browser: &mut Browser) {
    browser.evaluate("document.querySelectorAll('details').forEach((it) => it.open = false)");
    browser.click("header a", "Details");
    assert_eq!((browser.visible(".finding.decision"), browser.visible(".finding.decision > dl")), (2, 2));
}

fn filters_the_list_of_objects(browser: &mut Browser) {
    let linked_checks = "[...new Set([...document.querySelectorAll('#objects td a')]\
        .filter((it) => it.checkVisibility()).map((it) => it.dataset.ofCheck))]";
    for query in ["check:object-invalid", "object-invalid", "spec.livery"] {
        checks_for(browser, query);
        assert_eq!(browser.evaluate(linked_checks), json!(["object-invalid"]), "{query}");
    }
    browser.click("button", "Reset");
    browser.click(".chip", "1 error");
    browser.evaluate(UNFOLD);
    assert_eq!(browser.evaluate(linked_checks), json!(["field-pruned"]));
    assert_eq!(browser.visible(".tally, #objects .count"), 0);
}

fn explains_a_filter_that_matches_nothing(browser: &mut Browser) {
    for (query, hint) in
        [("object:bus-14", "such as city/bus-14"), ("errors", "The buttons"), ("us-14", "Names that contain")]
    {
        checks_for(browser, query);
        let said = browser.evaluate("document.querySelector('output').value");
        assert!(said.as_str().unwrap().contains(hint), "{query}: {said}");
    }
}

fn names_the_crd_of_a_linked_schema_diff(browser: &mut Browser) {
    let anchor = browser.evaluate("document.querySelector('[data-crd^=trams] .schema').id");
    browser.load_at(&format!("#{}", anchor.as_str().unwrap()));
    let heading = browser.evaluate("document.querySelector('.linked > summary').innerText");
    assert!(heading.as_str().unwrap().starts_with("Schema diff of trams"), "{heading}");
}

fn copies_the_next_command(browser: &mut Browser) {
    browser.evaluate("navigator.clipboard.writeText = async (text) => (window.copied = text)");
    browser.click("header button", "Copy");
    assert_eq!(browser.evaluate("window.copied"), "crdplan apply plan.yaml\n");
}

fn copies_a_rule(browser: &mut Browser) {
    browser.evaluate("navigator.clipboard.writeText = async (text) => (window.copied = text)");
    browser.evaluate("document.querySelector('.decision pre').focus()");
    browser.press("Tab");
    browser.press("Enter");
    let copied = browser.evaluate("window.copied");
    assert!(copied.as_str().unwrap().starts_with("- {crd: buses.example.com, convert:"), "{copied}");
    browser.click(".decision a", "the rules file");
    let file = browser.evaluate("document.querySelector('#rules').innerText");
    assert!(["--rules FILE", "kind: Rules"].iter().all(|part| file.as_str().unwrap().contains(part)), "{file}");
}

fn loads_nothing_and_shows_markup_as_text(browser: &mut Browser) {
    browser.evaluate(UNFOLD);
    assert!(browser.evaluate("document.body.innerText").as_str().unwrap().contains(MARKUP));
    assert_eq!(browser.evaluate("document.querySelectorAll('img, #injected').length"), 0);
    assert_eq!(browser.evaluate("[...document.links].filter((it) => !document.querySelector(it.hash)).length"), 0);
    assert_eq!(browser.events("Network.requestWillBeSent").len(), 1, "only the page itself");
    for complaint in ["Log.entryAdded", "Runtime.exceptionThrown"] {
        assert_eq!(browser.events(complaint), [&Value::Null; 0]);
    }
}

fn filters_by_keyboard(browser: &mut Browser) {
    let (all, decisions) = (browser.visible(".finding"), browser.visible(".finding.decision"));
    assert!(0 < decisions && decisions < all);
    browser.evaluate("[...document.querySelectorAll('header a')].at(-1).focus()");
    browser.press("Tab");
    browser.press(" ");
    assert_eq!(browser.visible(".finding"), decisions);
    browser.press(" ");
    "/Trams livery".chars().for_each(|key| browser.press(&key.to_string()));
    assert_eq!((browser.visible(".chapter"), browser.visible(".finding")), (1, 1));
    let summary = format!("1 of {all} findings. 1 row of the schema diffs.");
    assert_eq!(browser.evaluate("document.querySelector('output').value"), summary);

    let focus = "document.activeElement.closest('.finding')?.open";
    let tab_to_finding = |_| {
        browser.press("Tab");
        browser.evaluate(focus).as_bool()
    };
    let was_open = (0..10).find_map(tab_to_finding).expect("Tab reaches the finding");
    browser.press("Enter");
    assert_eq!(browser.evaluate(focus), !was_open);
}

fn prefer(browser: &mut Browser, media: &str, scheme: &str) {
    let features = json!([{"name": "prefers-color-scheme", "value": scheme}]);
    browser.call("Emulation.setEmulatedMedia", json!({"media": media, "features": features}));
}

fn reads_in_light_and_dark(browser: &mut Browser) {
    let papers = ["light", "dark"].map(|scheme| {
        prefer(browser, "screen", scheme);
        let contrast = browser.evaluate(LOWEST_CONTRAST).as_f64().unwrap();
        assert!(contrast >= 4.5, "{scheme}: {contrast}");
        browser.evaluate(PAPER)
    });
    assert_ne!(papers[0], papers[1]);
}

fn prints_unfolded(browser: &mut Browser) {
    assert!(browser.visible(".finding dl") < browser.visible(".finding"));
    prefer(browser, "print", "dark");
    assert_eq!(browser.evaluate(PAPER), "rgb(255, 255, 255)");
    assert_eq!(browser.visible(".finding dl"), browser.visible(".finding"));
    assert_eq!(browser.visible("input"), 0);
    prefer(browser, "screen", "light");
}

fn fits_a_phone(browser: &mut Browser) {
    let phone = json!({"width": 360, "height": 740, "deviceScaleFactor": 1, "mobile": true});
    browser.call("Emulation.setDeviceMetricsOverride", phone);
    browser.evaluate(UNFOLD);
    assert_eq!(browser.evaluate("document.documentElement.scrollWidth"), 360);
    let narrowest =
        "Math.min(...[...document.querySelectorAll('.changes td:not(:empty)')].map((it) => it.offsetWidth))";
    assert!(browser.evaluate(narrowest).as_u64().unwrap() > 300);
    let lowest =
        "Math.min(...[...document.querySelectorAll('button:not([hidden]), nav a')].map((it) => it.offsetHeight))";
    assert!(browser.evaluate(lowest).as_u64().unwrap() >= 44);
    browser.call("Emulation.clearDeviceMetricsOverride", json!({}));
}

fn reads_without_its_script(browser: &mut Browser) {
    let findings = browser.visible(".finding");
    browser.call("Emulation.setScriptExecutionDisabled", json!({"value": true}));
    browser.load();
    assert_eq!((browser.visible(".finding"), browser.visible("input")), (findings, 0));
}
