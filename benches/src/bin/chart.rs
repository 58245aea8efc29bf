//! Draws the leads in the first table of `docs/performance.md`.
//!
//! ```sh
//! cargo run -p logmill-benches --bin chart > docs/performance.svg
//! ```

const DOCS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../docs");
const WIDTH: usize = 800;
const ROW_HEIGHT: usize = 22;
const TOP: usize = 44;
const LABEL_END: usize = 306;
const TICKS: [f64; 8] = [1.0, 2.0, 5.0, 10.0, 20.0, 50.0, 100.0, 200.0];

/// The scale is logarithmic.
fn place(lead: f64) -> f64 {
    (360.0 + 170.0 * lead.log10()).round()
}

/// Each row's name and lead, and the lead as it is written.
fn leads(page: &str) -> Vec<(String, f64, &str)> {
    let table =
        page.lines().skip_while(|line| !line.starts_with('|')).take_while(|line| line.starts_with('|'));
    let rows = table.skip(2).map(|line| Vec::from_iter(line.trim_matches('|').split('|').map(str::trim)));
    rows.map(|cells| {
        let written = cells[cells.len() - 1];
        let lead = written.trim_end_matches('x').parse().expect("a row ends with its lead");
        (format!("{}: {}", cells[0], cells[1]), lead, written)
    })
    .collect()
}

fn draw(page: &str) -> String {
    let leads = leads(page);
    let (bottom, even) = (TOP + ROW_HEIGHT * leads.len(), place(1.0));
    let height = bottom + 28;
    let mut lines = vec![
        format!(
            r#"<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {height}" width="{WIDTH}" font-family="sans-serif" font-size="12">"#
        ),
        format!(r#"<rect width="{WIDTH}" height="{height}" fill="white"/>"#),
        r#"<text x="16" y="24" font-size="15" font-weight="bold">Logmill's lead over Kafka and Flink</text>"#
            .to_owned(),
    ];
    for tick in TICKS {
        let (x, y) = (place(tick), bottom + 16);
        lines.push(format!(r##"<path d="M{x} {TOP}V{bottom}" stroke="#ddd"/>"##));
        lines.push(format!(r##"<text x="{x}" y="{y}" text-anchor="middle" fill="#555">{tick}x</text>"##));
    }
    for (row, (name, lead, written)) in leads.iter().enumerate() {
        let (top, end) = (TOP + ROW_HEIGHT * row + 3, place(*lead));
        let (colour, y, x) = (if *lead < 1.0 { "#c2410c" } else { "#1d6fa5" }, top + 12, end.max(even) + 6.0);
        lines.push(format!(r#"<text x="{LABEL_END}" y="{y}" text-anchor="end">{name}</text>"#));
        lines.push(format!(r#"<path d="M{even} {top}H{end}v16H{even}z" fill="{colour}"/>"#));
        lines.push(format!(r#"<text x="{x}" y="{y}">{written}</text>"#));
    }
    lines.join("\n") + "\n</svg>\n"
}

fn read(name: &str) -> String {
    std::fs::read_to_string(format!("{DOCS}/{name}")).expect("the checkout has its manual")
}

fn main() {
    print!("{}", draw(&read("performance.md")));
}

#[test]
fn the_chart_shows_the_figures_of_the_page() {
    assert!(read("performance.svg") == draw(&read("performance.md")), "draw the chart again");
}
