//! The parts of a function's name in any language, and shorter forms of it.

use crate::model::HashMap;
use unicode_width::UnicodeWidthStr;

/// The operators of C++ that look like brackets, the longer first.
const OPERATORS: [&str; 13] =
    ["<=>", "<<=", ">>=", "->*", "<<", ">>", "<=", ">=", "->", "()", "[]", "<", ">"];
/// What compilers put after a dot, perhaps with a number, for a closure or a copy of a function.
const SUFFIXES: [&str; 12] =
    ["", "cold", "constprop", "isra", "llvm", "lto_priv", "part", "so", "abi", "func", "gowrap", "deferwrap"];

fn is_word(character: char) -> bool {
    character.is_alphanumeric() || character == '_'
}

#[derive(Clone, Copy)]
struct Character {
    at: usize,
    value: char,
    /// The brackets around it. A bracket is not inside itself.
    depth: usize,
    /// Those of them that hold arguments, unlike the ones of `<Type as Trait>::f` or `pkg.(*Type).F`.
    argument_depth: usize,
    is_bracket: bool,
    is_argument_bracket: bool,
}

fn characters(name: &str) -> impl Iterator<Item = Character> {
    let (mut open, mut argument_depth, mut operator_end) = (Vec::<(char, bool)>::new(), 0, None);
    name.char_indices().map(move |(at, value)| {
        let (before, rest) = name.split_at(at);
        if before.strip_suffix("operator").is_some_and(|path| !path.ends_with(is_word))
            && let Some(operator) = OPERATORS.iter().find(|operator| rest.starts_with(**operator))
        {
            operator_end = Some(at + operator.len());
        }
        let (mut opens, mut closed) = (None, None);
        match value {
            _ if operator_end.is_some_and(|end| at < end) => {}
            '<' | '(' | '[' | '{' => {
                let follows_name = before.ends_with(|last| is_word(last) || last == '>')
                    || before.ends_with("::") && value == '<' && !rest.starts_with("<init>")
                    || operator_end == Some(before.strip_suffix(' ').unwrap_or(before).len());
                opens = Some(follows_name && value != '{');
            }
            '>' if !before.ends_with('-') => closed = open.pop_if(|(bracket, _)| *bracket == '<'),
            ')' | ']' | '}' => {
                // An open `<` was a comparison after all.
                while let Some((_, holds_arguments)) = open.pop_if(|(bracket, _)| *bracket == '<') {
                    argument_depth -= usize::from(holds_arguments);
                }
                closed = open.pop();
            }
            _ => {}
        }
        let closes = closed.map(|(_, holds_arguments)| holds_arguments);
        argument_depth -= usize::from(closes == Some(true));
        let (depth, bracket) = (open.len(), opens.or(closes));
        let (is_bracket, is_argument_bracket) = (bracket.is_some(), bracket == Some(true));
        let character = Character { at, value, depth, argument_depth, is_bracket, is_argument_bracket };
        open.extend(opens.map(|holds_arguments| (value, holds_arguments)));
        argument_depth += usize::from(opens == Some(true));
        character
    })
}

/// Empties the arguments that are nested deeper than `kept`.
fn elide_arguments(name: &str, kept: usize) -> String {
    let (mut short, mut was_kept) = (String::new(), true);
    for Character { value, argument_depth, .. } in characters(name) {
        let is_kept = argument_depth <= kept;
        short.extend(if is_kept { Some(value) } else { was_kept.then_some('…') });
        was_kept = is_kept;
    }
    short
}

pub fn without_arguments(name: &str) -> String {
    let kept = characters(name).filter(|one| one.argument_depth == 0 && !one.is_argument_bracket);
    let bare = kept.map(|one| one.value).collect::<String>().replace("::::", "::");
    bare.trim_end_matches([':', ' ']).to_owned()
}

/// Where each part of the path starts.
fn parts(name: &str) -> Vec<usize> {
    // After a blank or a single colon comes a file's name, whose dots divide nothing.
    let (mut starts, mut has_dots) = (vec![0], true);
    for Character { at, value, .. } in characters(name).filter(|one| one.depth == 0) {
        let start = starts[starts.len() - 1];
        let Some(part) = name.get(start..at) else { continue };
        let rest = &name[at + value.len_utf8()..];
        match value {
            // A conversion, whose type has a path of its own.
            ' ' if part == "operator" => break,
            ':' if rest.starts_with(':') => starts.push(at + 2),
            '.' | '/' if has_dots && part != "operator" => starts.push(at + 1),
            // The type of a Java method's result.
            ' ' if has_dots && name.ends_with(')') && rest.starts_with(is_word) => starts.push(at + 1),
            ' ' | ':' => has_dots = false,
            _ => {}
        }
    }
    starts
}

/// Whether the part at `start` is a closure, a lambda or a copy, which says little without its function.
fn is_anonymous(name: &str, start: usize) -> bool {
    let (before, part) = name.split_at(start);
    let word = part.split(|character| !is_word(character)).next().unwrap_or_default();
    let is_of_lambda = || {
        let owner = before.trim_end_matches(':');
        owner.ends_with('}') || owner.trim_end_matches(|last: char| last.is_ascii_digit()).ends_with("$_")
    };
    part.is_empty()
        || part.starts_with(['{', '<'])
        || part.starts_with("$_")
        || part.starts_with("operator()") && is_of_lambda()
        || before.ends_with('.')
            && !word.is_empty()
            && SUFFIXES.contains(&word.trim_end_matches(|last: char| last.is_ascii_digit()))
}

/// The starts of the parts, up to that of the function's own name.
fn path(name: &str) -> Vec<usize> {
    let mut starts = parts(name);
    while starts.pop_if(|start| *start > 0 && is_anonymous(name, *start)).is_some() {}
    starts
}

/// The function's own name, without path and arguments. A closure has that of the function around it.
pub fn own(name: &str) -> &str {
    let rest = &name[path(name).pop().unwrap_or(0)..];
    let is_operator = rest.strip_prefix("operator").is_some_and(|symbol| !symbol.starts_with(is_word));
    let is_end = |one: &Character| {
        one.is_bracket
            || !is_operator && ([' ', '.', '+'].contains(&one.value) || rest[one.at..].starts_with("::"))
    };
    match characters(rest).find(is_end) {
        Some(Character { at: at @ 1.., .. }) => rest[..at].trim_end(),
        _ => rest,
    }
}

/// `path::Type::f` for Rust's `<path::Type as Trait>::f`.
pub fn without_trait(name: &str) -> Option<String> {
    let end = parts(name).get(1)?.checked_sub(2)?;
    let inner = name.get(..end)?.strip_prefix('<')?.strip_suffix('>')?;
    let word_as = characters(inner).find(|one| one.depth == 0 && inner[one.at..].starts_with(" as "));
    Some(format!("{}{}", &inner[..word_as.map_or(inner.len(), |one| one.at)], &name[end..]))
}

/// The name in so many columns, or in as few more as its own name needs. Arguments go first, the most
/// deeply nested before the others; then the start of the path, since the end says the most.
pub fn shorten(name: &str, columns: usize) -> String {
    let fits = |form: &String| form.width() <= columns;
    let elided = (0..4).rev().map(|kept| elide_arguments(name, kept));
    if let Some(form) = [name.to_owned()].into_iter().chain(elided).find(fits) {
        return form;
    }
    let elided = elide_arguments(name, 0);
    let plain = without_trait(&elided);
    let whole = plain.as_ref().unwrap_or(&elided);
    let from = |start: usize| match start {
        0 if plain.is_none() => whole.clone(),
        _ => format!("…{}", &whole[start..]),
    };
    let mut forms = path(whole).into_iter().rev().map(from);
    let least = forms.next().unwrap_or_default();
    forms.take_while(fits).last().unwrap_or(least)
}

/// Shortens the names of a table's rows. Those that would look alike get more room.
pub fn shorten_all(names: &[&str], mut columns: usize) -> Vec<String> {
    let mut forms: Vec<_> = names.iter().map(|name| shorten(name, columns)).collect();
    loop {
        let mut owners = HashMap::<&str, Option<&str>>::default();
        for (form, &name) in forms.iter().zip(names) {
            owners.entry(form).or_insert(Some(name)).take_if(|owner| *owner != name);
        }
        let alike: Vec<_> = (0..names.len()).filter(|&at| owners[&*forms[at]].is_none()).collect();
        if alike.is_empty() {
            return forms;
        }
        columns += columns / 2 + 1;
        alike.into_iter().for_each(|at| forms[at] = shorten(names[at], columns));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_own_name_is_found_in_every_language() {
        for (name, expected) in [
            ("std::vector<a::b, c::d>::push_back(a::b const&) const", "push_back"),
            ("std::operator<< <std::char_traits<char> >", "operator<<"),
            ("a::Ratio::operator/", "operator/"),
            ("a::Text::operator std::string", "operator std::string"),
            ("a::Less::operator()(int)", "operator()"),
            ("a::run(int)::{lambda(b::c)#1}::operator()", "run"),
            ("a::run()::$_0::operator()", "run"),
            ("(anonymous namespace)::Tree::~Tree", "~Tree"),
            ("a::pick<(1<2)>::get", "get"),
            ("<a::B<fn() -> u8> as c::D>::fold::<e::F>::{closure#0}", "fold"),
            ("void com.acme.Parser.feed(java.lang.String)", "feed"),
            ("com.acme.Parser.lambda$feed$0", "lambda$feed$0"),
            ("com.acme.Parser.<init>", "Parser"),
            ("github.com/a/b.(*Tree[go.shape.int]).Walk.func1.2", "Walk"),
            ("Parser.feed.<locals>.<genexpr>", "feed"),
            ("JS:*render /srv/app.js:3:1", "JS:*render"),
            ("parse.part.0+0x10 (inlined)", "parse"),
            ("[blocked: lock]", "[blocked: lock]"),
        ] {
            assert_eq!(own(name), expected, "{name}");
        }
    }

    #[test]
    fn names_that_would_look_alike_keep_what_differs() {
        let names = ["sort<Key<int>, Less<int>>", "sort<Row<int>, Less<int>>", "find<Key<int>, Less<int>>"];
        let [first, second, third] = names;
        assert_eq!(
            shorten_all(&[first, second, third, third], 14),
            ["sort<Key<…>, Less<…>>", "sort<Row<…>, Less<…>>", "find<…>", "find<…>"]
        );
    }
}
