//! The parser's state, and the rules for a whole symbol.

use super::super::cursor::{Cursor, MAX_DEPTH, MAX_STEPS};
use super::{Id, Node, base_name, last_part};

pub struct Parser<'a> {
    pub input: Cursor<'a>,
    pub nodes: Vec<Node<'a>>,
    pub substitutions: Vec<Id>,
    /// In `operator T<int>`, the arguments are the operator's.
    pub in_conversion: bool,
    pub is_gcc: bool,
    /// Whether `is_gcc` decided anything.
    pub is_ambiguous: bool,
    depth: usize,
}

pub type Rule<'a> = fn(&mut Parser<'a>) -> Option<Id>;

/// With their operands, as for `Parser::operands`.
#[rustfmt::skip]
const SPECIAL_NAMES: &[(&str, (&str, &str))] = &[
    ("TV", ("t", "{vtable($)}")), ("TT", ("t", "{vtt($)}")), ("TI", ("t", "typeinfo for $")),
    ("TS", ("t", "typeinfo name for $")), ("TH", ("n", "TLS init function for $")),
    ("TW", ("n", "TLS wrapper function for $")), ("TA", ("a", "template parameter object for $")),
    ("GV", ("n", "guard variable for $")), ("GTt", ("f", "transaction clone for $")),
    ("GTn", ("f", "non-transaction clone for $")), ("GI", ("m", "initializer for module $")),
    ("Tc", ("oof", "{virtual override thunk($, $, $)}")), ("T", ("of", "{virtual override thunk($, $)}")),
];

impl<'a> Parser<'a> {
    pub fn new(symbol: &'a str, is_gcc: bool) -> Self {
        let (input, nodes, substitutions) = (Cursor(symbol), Vec::with_capacity(64), Vec::new());
        Self { input, nodes, substitutions, in_conversion: false, is_gcc, is_ambiguous: false, depth: 0 }
    }

    pub fn add(&mut self, node: Node<'a>) -> Id {
        self.nodes.push(node);
        self.nodes.len() - 1
    }

    pub fn text(&mut self, text: &'a str) -> Id {
        self.add(Node::Text(text))
    }

    pub fn form(&mut self, form: &'static str, parts: &[Id]) -> Id {
        self.add(Node::Form(form, parts.to_vec()))
    }

    pub fn substitutable(&mut self, id: Id) -> Id {
        self.substitutions.push(id);
        id
    }

    pub fn descend(&mut self, rule: Rule<'a>) -> Option<Id> {
        (self.depth < MAX_DEPTH && self.nodes.len() < MAX_STEPS).then(|| self.depth += 1)?;
        rule(self).inspect(|_| self.depth -= 1)
    }

    pub fn until(&mut self, end: &str, rule: Rule<'a>) -> Option<Vec<Id>> {
        std::iter::from_fn(|| (!self.input.eat(end)).then(|| self.descend(rule))).collect()
    }

    pub fn list(&mut self, end: &str, rule: Rule<'a>) -> Option<Id> {
        self.until(end, rule).map(|items| self.add(Node::List(items)))
    }

    /// Reads one operand for each letter of `kinds`. A capital is a list.
    pub fn operands(&mut self, kinds: &str, form: &'static str) -> Option<Id> {
        let operands = kinds.bytes().map(|kind| match kind {
            b'a' => self.descend(Self::template_argument),
            b'A' => self.list("E", Self::template_argument),
            b'e' => self.expression(),
            b'E' => self.list("E", Self::expression),
            b'f' => self.descend(Self::encoding),
            b'i' => self.source_name(),
            b'm' => self.module(None)?,
            b'n' => self.name().map(|(name, _)| name),
            b'o' => self.call_offset(),
            b't' => self.type_(),
            b'T' => self.list("E", Self::type_),
            _ => unreachable!(),
        });
        operands.collect::<Option<_>>().map(|operands| self.add(Node::Form(form, operands)))
    }

    /// A clone, such as `.cold` or a coroutine's `.resume`, is a part of its function and has its name.
    pub fn symbol(&mut self) -> Option<Id> {
        self.input.expect("_Z")?;
        self.encoding().filter(|_| self.input.0.is_empty() || self.input.at(&["."]))
    }

    pub fn encoding(&mut self) -> Option<Id> {
        if let Some((kinds, form)) = self.input.lookup(SPECIAL_NAMES) {
            return self.operands(kinds, form);
        }
        let (name, qualifiers) = self.name()?;
        if matches!(self.input.peek(0), 0 | b'E' | b'.') {
            return Some(name);
        }
        if self.input.eat("Ua9enable_ifI") {
            self.until("E", Self::template_argument)?;
        }
        // Only a template has its return type in its symbol.
        if let Node::Template(template, _) = self.nodes[last_part(&self.nodes, name)]
            && !matches!(
                self.nodes[base_name(&self.nodes, template)],
                Node::Structor(..) | Node::Conversion(_)
            )
        {
            self.type_()?;
        }
        let parameters = self.parameters()?;
        self.requires_clause()?;
        Some(self.add(Node::Encoding { name, parameters, qualifiers }))
    }

    /// Constraints are not shown, but they add substitutions.
    pub fn requires_clause(&mut self) -> Option<()> {
        if self.input.eat("Q") {
            self.expression()?;
        }
        Some(())
    }

    fn call_offset(&mut self) -> Option<Id> {
        let (count, form) =
            self.input.lookup(&[("h", (1, "{offset($)}")), ("v", (2, "{virtual offset($, $)}"))])?;
        let offsets = (0..count).map(|_| self.integer().filter(|_| self.input.eat("_")));
        offsets.collect::<Option<_>>().map(|offsets| self.add(Node::Form(form, offsets)))
    }

    pub fn integer(&mut self) -> Option<Id> {
        let form = if self.input.eat("n") { "-$" } else { "$" };
        let digits = Some(self.input.digits()).filter(|digits| !digits.is_empty())?;
        let digits = self.text(digits);
        Some(self.form(form, &[digits]))
    }

    /// `_` is 0, `0_` is 1, and so on.
    pub fn index(&mut self) -> Option<usize> {
        if self.input.eat("_") {
            Some(0)
        } else {
            Some(self.input.number().filter(|_| self.input.eat("_"))? + 1)
        }
    }
}
