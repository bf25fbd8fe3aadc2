// SPDX-License-Identifier: MIT
// Panics in the way that its argument names.

#[inline(never)]
fn work(way: &str) -> usize {
    let table = [1, 2, 3];
    match way {
        "unwrap" => way.parse::<usize>().unwrap(), /* at: unwrap */
        "index" => table[way.len()],               /* at: index */
        "panic" => panic!("no good: {}", way),     /* at: panic */
        _ => 0,
    }
}

fn main() {
    let way = std::env::args().nth(1).unwrap_or_default();
    if way == "survive" {
        let _ = std::panic::catch_unwind(|| work("panic"));
        std::process::exit(3); /* at: exit */
    }
    println!("{}", work(&way));
}
