//! D's symbols, as in <https://dlang.org/spec/abi.html#name_mangling>.

use super::cursor::{Cursor, MAX_DEPTH, MAX_STEPS};

#[rustfmt::skip]
const BASIC_TYPES: &[(&str, &str)] = &[
    ("v", "void"), ("g", "byte"), ("h", "ubyte"), ("s", "short"), ("t", "ushort"), ("i", "int"),
    ("k", "uint"), ("l", "long"), ("m", "ulong"), ("zi", "cent"), ("zk", "ucent"), ("f", "float"),
    ("d", "double"), ("e", "real"), ("o", "ifloat"), ("p", "idouble"), ("j", "ireal"), ("q", "cfloat"),
    ("r", "cdouble"), ("c", "creal"), ("b", "bool"), ("a", "char"), ("u", "wchar"), ("w", "dchar"),
    ("n", "typeof(null)"), ("Nn", "noreturn"),
];
const MODIFIERS: &[(&str, &str)] = &[("x", "const"), ("y", "immutable"), ("O", "shared"), ("Ng", "inout")];
#[rustfmt::skip]
const LINKAGES: &[(&str, &str)] = &[
    ("F", ""), ("U", "extern(C) "), ("W", "extern(Windows) "), ("R", "extern(C++) "),
    ("Y", "extern(Objective-C) "),
];
#[rustfmt::skip]
const ATTRIBUTES: &[(&str, &str)] = &[
    ("Na", "pure"), ("Nb", "nothrow"), ("Nc", "ref"), ("Nd", "@property"), ("Ne", "@trusted"),
    ("Nf", "@safe"), ("Ni", "@nogc"), ("Nj", "return"), ("Nl", "scope"), ("Nm", "@live"),
];
const STORAGE: &[(&str, &str)] =
    &[("M", "scope "), ("Nk", "return "), ("I", "in "), ("J", "out "), ("K", "ref "), ("L", "lazy ")];

pub fn demangle(symbol: &str) -> Option<String> {
    if symbol == "_Dmain" {
        return Some("D main".into());
    }
    let mut parser = Parser { symbol, input: Cursor(symbol), is_skipping: false, depth: 0, steps: 0 };
    // LDC's thunks hold the rest of their target's symbol, and GDC's the whole.
    let is_thunk = parser.input.lookup(&[("_DThn", ()), ("_DTi", ())]).is_some();
    if is_thunk {
        parser.input.number()?;
        parser.input.lookup(&[("_D", ()), ("_", ())])?;
        parser.symbol = parser.input.0;
    } else {
        parser.input.expect("_D")?;
    }
    let name = parser.declaration()?;
    let is_whole = matches!(parser.input.peek(0), 0 | b'.') && parser.steps <= MAX_STEPS;
    is_whole.then(|| if is_thunk { format!("thunk to {name}") } else { name })
}

struct Parser<'a> {
    symbol: &'a str,
    input: Cursor<'a>,
    /// What is not shown needs no back reference followed.
    is_skipping: bool,
    depth: usize,
    steps: usize,
}

type Rule<'a> = fn(&mut Parser<'a>) -> Option<String>;

impl<'a> Parser<'a> {
    fn descend(&mut self, rule: impl FnOnce(&mut Self) -> Option<String>) -> Option<String> {
        (self.depth, self.steps) = (self.depth + 1, self.steps + 1);
        if self.depth > MAX_DEPTH {
            self.steps += MAX_STEPS;
        }
        let unread = self.input.0.len();
        let text = if self.steps <= MAX_STEPS { rule(self) } else { None };
        let bytes = unread.saturating_sub(self.input.0.len()) + text.as_ref().map_or(0, String::len);
        (self.depth, self.steps) = (self.depth - 1, self.steps + bytes / 32);
        text
    }

    fn skip(&mut self, rule: Rule<'a>) -> Option<String> {
        let was_skipping = std::mem::replace(&mut self.is_skipping, true);
        let text = rule(self);
        self.is_skipping = was_skipping;
        text
    }

    /// Where the back reference that is next points, and what follows it.
    fn back_reference(&self) -> Option<(Cursor<'a>, Cursor<'a>)> {
        let mut rest = self.input;
        rest.expect("Q")?;
        let high = rest.take_while(u8::is_ascii_uppercase);
        let low = rest.take(1).filter(|low| low.as_bytes()[0].is_ascii_lowercase())?;
        let mut digits = high.bytes().chain(low.bytes()).map(|digit| usize::from(digit & 31) - 1);
        let distance = digits.try_fold(0usize, |sum, digit| sum.checked_mul(26)?.checked_add(digit))?;
        let target = (self.symbol.len() - self.input.0.len()).checked_sub(distance)?;
        Some((Cursor(self.symbol.get(target..)?), rest))
    }

    fn follow(&mut self, rule: impl FnOnce(&mut Self) -> Option<String>) -> Option<String> {
        let rest;
        (self.input, rest) = self.back_reference()?;
        let text = if self.is_skipping { Some(String::new()) } else { self.descend(rule) };
        self.input = rest;
        text
    }

    fn list(&mut self, count: usize, mut rule: impl FnMut(&mut Self) -> Option<String>) -> Option<String> {
        Some((0..count).map(|_| self.descend(&mut rule)).collect::<Option<Vec<_>>>()?.join(", "))
    }

    fn words(&mut self, table: &[(&str, &str)]) -> String {
        std::iter::from_fn(|| self.input.lookup(table)).flat_map(|word| [" ", word]).collect()
    }

    fn declaration(&mut self) -> Option<String> {
        let name = self.qualified_name()?;
        if !self.input.eat("Z") {
            self.input.eat("M");
            self.skip(Self::type_)?;
        }
        Some(name)
    }

    fn is_at_name(&self) -> bool {
        let input = self.back_reference().map_or(self.input, |(target, _)| target);
        input.peek(0).is_ascii_digit() || self.input.at(&["__T", "__U"])
    }

    fn qualified_name(&mut self) -> Option<String> {
        let mut parts = Vec::new();
        loop {
            // An anonymous scope is a zero.
            self.input.take_while(|&byte| byte == b'0');
            parts.push(self.descend(Self::name)?);
            // Only the name behind it shows that a signature is that of an enclosing function.
            let before = self.input;
            if self.input.eat("M") {
                self.words(MODIFIERS);
            }
            if self.input.lookup(LINKAGES).and_then(|_| self.skip(Self::signature)).is_none()
                || !self.is_at_name()
            {
                self.input = before;
            }
            if !self.is_at_name() {
                // `__S1` only tells locals of one name apart.
                parts.retain(|part| part.strip_prefix("__S").is_none_or(|n| n.parse::<u32>().is_err()));
                return Some(parts.join(".")).filter(|name| self.is_skipping || !name.is_empty());
            }
        }
    }

    fn name(&mut self) -> Option<String> {
        if self.input.at(&["Q"]) {
            return self.follow(|parser| parser.input.identifier().map(spelling));
        }
        // Before D 2.077, a template instance had a length too.
        let mut rest = self.input;
        rest.digits();
        if !(rest.eat("__T") || rest.eat("__U")) || !matches!(rest.peek(0), b'1'..=b'9' | b'Q') {
            return self.input.identifier().map(spelling);
        }
        self.input = rest;
        let (template, mut arguments) = (self.descend(Self::name)?, Vec::new());
        while !self.input.eat("Z") {
            arguments.push(self.descend(Self::argument)?);
        }
        Some(format!("{template}!({})", arguments.join(", ")))
    }

    fn argument(&mut self) -> Option<String> {
        self.input.eat("H");
        match self.input.take(1)? {
            "T" => self.type_(),
            "V" => {
                let mut code = self.back_reference().map_or(self.input, |(target, _)| target);
                while code.lookup(MODIFIERS).is_some() {}
                let type_ = self.type_()?;
                self.value(code.peek(0), &type_)
            }
            "S" if self.input.eat("_D") => self.declaration(),
            "S" => self.qualified_name(),
            "X" => self.input.identifier().map(String::from),
            _ => None,
        }
    }

    /// `code` starts the mangling of the value's type. The elements of a literal have none.
    fn value(&mut self, code: u8, type_: &str) -> Option<String> {
        let suffix = match code {
            b'h' | b't' | b'k' => "u",
            b'l' => "L",
            b'm' => "uL",
            _ => "",
        };
        Some(match self.input.take(1)? {
            "n" => "null".into(),
            "i" if code == b'b' => (self.input.number()? != 0).to_string(),
            "i" if b"auw".contains(&code) => format!("{:?}", char::from_u32(self.input.number()? as u32)?),
            "i" => format!("{}{suffix}", self.input.digits().parse::<u64>().ok()?),
            "N" => format!("-{}{suffix}", self.input.digits().parse::<u64>().ok()?),
            "e" => self.float()?,
            "c" => format!("{}+{}i", self.float()?, self.input.expect("c").and_then(|()| self.float())?),
            width @ ("a" | "w" | "d") => {
                let length = self.input.number()?;
                self.input.expect("_")?;
                let bytes = (0..length).map(|_| u8::from_str_radix(self.input.take(2)?, 16).ok());
                let bytes = bytes.collect::<Option<Vec<_>>>()?;
                format!("{:?}{}", String::from_utf8_lossy(&bytes), width.trim_matches('a'))
            }
            "A" if code == b'H' => {
                let count = self.input.number()?;
                let pair = |p: &mut Self| Some(format!("{}:{}", p.value(0, "")?, p.value(0, "")?));
                format!("[{}]", self.list(count, pair)?)
            }
            kind @ ("A" | "S") => {
                let count = self.input.number()?;
                let elements = self.list(count, |parser| parser.value(0, ""))?;
                if kind == "A" { format!("[{elements}]") } else { format!("{type_}({elements})") }
            }
            "v" => "void".into(),
            "f" if self.input.eat("_D") => self.declaration()?,
            _ => return None,
        })
    }

    fn float(&mut self) -> Option<String> {
        if let Some(special) = self.input.lookup(&[("NAN", "NaN"), ("INF", "Inf"), ("NINF", "-Inf")]) {
            return Some(special.into());
        }
        let sign = |input: &mut Cursor| if input.eat("N") { "-" } else { "" };
        let (minus, mantissa) = (sign(&mut self.input), self.input.take_while(u8::is_ascii_hexdigit));
        let (whole, fraction) = mantissa.split_at_checked(1)?;
        self.input.expect("P")?;
        Some(format!("{minus}0x{whole}.{fraction}p{}{}", sign(&mut self.input), self.input.number()?))
    }

    fn type_(&mut self) -> Option<String> {
        self.descend(|parser| {
            if let Some(basic) = parser.input.lookup(BASIC_TYPES) {
                Some(basic.into())
            } else if let Some(modifier) = parser.input.lookup(MODIFIERS) {
                Some(format!("{modifier}({})", parser.type_()?))
            } else if parser.input.at(&["Q"]) {
                parser.follow(Self::type_)
            } else if { parser.input }.lookup(LINKAGES).is_some() {
                parser.function("")
            } else {
                parser.derived_type()
            }
        })
    }

    fn derived_type(&mut self) -> Option<String> {
        match self.input.take(1)? {
            "A" => Some(self.type_()? + "[]"),
            "G" => self.input.number().and_then(|length| Some(format!("{}[{length}]", self.type_()?))),
            "H" => self.type_().and_then(|key| Some(format!("{}[{key}]", self.type_()?))),
            "P" => match self.back_reference().map_or(self.input, |(target, _)| target).lookup(LINKAGES) {
                Some(_) => self.function(" function"),
                None => Some(self.type_()? + "*"),
            },
            "D" => {
                let modifiers = self.words(MODIFIERS);
                Some(self.function(" delegate")? + &modifiers)
            }
            "N" if self.input.eat("h") => Some(format!("__vector({})", self.type_()?)),
            "B" => Some(format!("AliasSeq!{}", self.signature()?)),
            "C" | "S" | "E" | "T" | "I" => self.qualified_name(),
            _ => None,
        }
    }

    fn function(&mut self, keyword: &str) -> Option<String> {
        if self.input.at(&["Q"]) {
            return self.follow(|parser| parser.function(keyword));
        }
        let (linkage, signature) = (self.input.lookup(LINKAGES)?, self.signature()?);
        Some(format!("{linkage}{}{keyword}{signature}", self.type_()?))
    }

    fn signature(&mut self) -> Option<String> {
        let (attributes, mut parameters) = (self.words(ATTRIBUTES), Vec::new());
        loop {
            let more = if parameters.is_empty() { "..." } else { ", ..." };
            if let Some(end) = self.input.lookup(&[("Z", ""), ("X", "..."), ("Y", more)]) {
                return Some(format!("({}{end}){attributes}", parameters.join(", ")));
            }
            let storage: String = std::iter::from_fn(|| self.input.lookup(STORAGE)).collect();
            parameters.push(storage + &self.type_()?);
        }
    }
}

fn spelling(identifier: &str) -> String {
    match identifier {
        "__ctor" => "this",
        "__dtor" => "~this",
        "__postblit" => "this(this)",
        other => other,
    }
    .into()
}
