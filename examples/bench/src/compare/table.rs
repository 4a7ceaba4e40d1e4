//! Markdown tables.

/// Prints a title, and a head whose `columns` hold numbers.
pub fn head(title: &str, corner: &str, columns: impl IntoIterator<Item = impl ToString>) {
    println!("\n{title}\n");
    let columns: Vec<_> = columns.into_iter().collect();
    let rule = "--:|".repeat(columns.len());
    row(corner, columns);
    println!("|---|{rule}");
}

pub fn row(name: &str, cells: impl IntoIterator<Item = impl ToString>) {
    let cells: String = cells.into_iter().map(|cell| format!(" {} |", cell.to_string())).collect();
    println!("| {name} |{cells}");
}

/// At least three significant digits, down to a thousandth.
pub fn number(value: f64) -> String {
    let decimals = [100.0, 10.0, 1.0].into_iter().filter(|&step| value.abs() < step).count();
    format!("{value:.decimals$}")
}
