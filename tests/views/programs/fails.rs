// SPDX-License-Identifier: MIT
// Returns an error from main.

fn main() -> std::io::Result<()> {
    std::fs::File::open("/nonexistent")?;
    Ok(())
}
