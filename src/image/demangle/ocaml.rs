//! OCaml's symbols. The numeric stamp stays: a symbol omits submodules and enclosing functions, so the
//! stamp is all that tells one `loop` or `fun` of a file from the next.

use super::cursor::Cursor;

pub fn demangle(symbol: &str) -> Option<Vec<u8>> {
    let mut input = Cursor(symbol.strip_prefix("caml")?);
    if !input.peek(0).is_ascii_uppercase() {
        return None;
    }
    let (mut name, mut in_module, mut is_qualified) = (Vec::new(), true, false);
    while !input.0.is_empty() {
        // An escape in a module's name is a prime, `$27`, and no identifier starts with a digit.
        let is_separator = |at: usize| match input.peek(at) {
            b'$' => !input.peek(at + 1).is_ascii_digit(),
            byte => byte == b'.',
        };
        // Dune's modules may end in two underscores, and executables are in `Dune__exe`.
        let joins = input.at(&["__"]) && !is_separator(2) && input.peek(2) != 0;
        if in_module && (joins || is_separator(0)) {
            input.take(if joins { 2 } else { 1 });
            in_module = input.peek(0).is_ascii_uppercase() || name == b"Dune" && input.at(&["exe"]);
            is_qualified = !input.0.is_empty();
            name.push(b'.');
        } else if input.eat("$") {
            // Where a dollar is the separator, an escape has two.
            input.eat("$");
            name.push(u8::from_str_radix(input.take(2)?, 16).ok()?);
        } else {
            name.extend(input.take(1)?.bytes());
        }
    }
    is_qualified.then_some(name)
}
