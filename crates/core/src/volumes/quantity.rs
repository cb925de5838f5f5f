//! Kubernetes' quantities, as bytes. The usual crates read the `m` of `1288490188800m` as mega.

const BINARY: [&str; 6] = ["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];
const DECIMAL: [&str; 6] = ["k", "M", "G", "T", "P", "E"];

/// 0 for what is no quantity.
pub fn bytes(quantity: &str) -> u64 {
    let binary = BINARY.into_iter().zip(1..).map(|(unit, power)| (unit, 1024_f64.powi(power)));
    let decimal = DECIMAL.into_iter().zip(1..).map(|(unit, power)| (unit, 1000_f64.powi(power)));
    let mut units = binary.chain(decimal).chain([("m", 0.001), ("", 1.0)]);
    let amount = units.find_map(|(unit, factor)| {
        Some(quantity.strip_suffix(unit)?.parse::<f64>().ok()? * factor)
    });
    amount.map_or(0, |it| it.ceil() as u64)
}

/// Such as `1.5Gi`.
pub fn format(bytes: u64) -> String {
    let power = (bytes.max(1).ilog2() / 10).clamp(1, 6);
    let amount = format!("{:.1}", bytes as f64 / 1024_f64.powi(power as i32));
    format!("{}{}", amount.trim_end_matches(".0"), BINARY[power as usize - 1])
}

#[cfg(test)]
#[test]
fn every_form_that_the_api_server_stores_is_read() {
    let read = ["1Gi", "1536Mi", "5G", "1e3", "1288490188800m", "1024", "", "lots"].map(bytes);
    assert_eq!(read, [1 << 30, 1536 << 20, 5_000_000_000, 1000, 1_288_490_189, 1024, 0, 0]);
    assert_eq!([0, 1 << 30, 1536 << 20, 3 << 40].map(format), ["0Ki", "1Gi", "1.5Gi", "3Ti"]);
}
