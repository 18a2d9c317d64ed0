//! The rules for expressions, which are in template arguments, `decltype` and constraints.

use super::{Id, Node, Parser};

/// With their numbers of operands. Those with none have a rule of their own.
#[rustfmt::skip]
pub const OPERATORS: &[(&str, (&str, u8))] = &[
    ("nw", ("new", 0)), ("na", ("new[]", 0)), ("dl", ("delete", 0)), ("da", ("delete[]", 0)),
    ("aw", ("co_await", 0)), ("cl", ("()", 0)), ("ix", ("[]", 0)), ("pt", ("->", 0)), ("pp", ("++", 0)),
    ("mm", ("--", 0)), ("ps", ("+", 1)), ("ng", ("-", 1)), ("ad", ("&", 1)), ("de", ("*", 1)),
    ("co", ("~", 1)), ("nt", ("!", 1)), ("pl", ("+", 2)), ("mi", ("-", 2)), ("ml", ("*", 2)),
    ("dv", ("/", 2)), ("rm", ("%", 2)), ("an", ("&", 2)), ("or", ("|", 2)), ("eo", ("^", 2)),
    ("aS", ("=", 2)), ("pL", ("+=", 2)), ("mI", ("-=", 2)), ("mL", ("*=", 2)), ("dV", ("/=", 2)),
    ("rM", ("%=", 2)), ("aN", ("&=", 2)), ("oR", ("|=", 2)), ("eO", ("^=", 2)), ("ls", ("<<", 2)),
    ("rs", (">>", 2)), ("lS", ("<<=", 2)), ("rS", (">>=", 2)), ("eq", ("==", 2)), ("ne", ("!=", 2)),
    ("lt", ("<", 2)), ("gt", (">", 2)), ("le", ("<=", 2)), ("ge", (">=", 2)), ("ss", ("<=>", 2)),
    ("aa", ("&&", 2)), ("oo", ("||", 2)), ("cm", (",", 2)), ("pm", ("->*", 2)), ("ds", (".*", 2)),
];
/// With their operands, as for `Parser::operands`.
#[rustfmt::skip]
const FORMS: &[(&str, (&str, &str))] = &[
    ("cl", ("eE", "($)($)")), ("cp", ("eE", "($)($)")), ("ix", ("ee", "($)[$]")), ("dt", ("ee", "$.$")),
    ("pt", ("ee", "$->$")), ("qu", ("eee", "($)?($) : ($)")), ("pp_", ("e", "++($)")),
    ("mm_", ("e", "--($)")), ("pp", ("e", "($)++")), ("mm", ("e", "($)--")), ("adL_Z", ("f", "&$")),
    ("L_Z", ("f", "$")), ("LZ", ("f", "$")), ("tl", ("tE", "${$}")), ("il", ("E", "{$}")),
    ("di", ("ie", ".$ = $")), ("dx", ("ee", "[$] = $")), ("dX", ("eee", "[$ ... $] = $")),
    ("dc", ("te", "dynamic_cast<$>($)")), ("sc", ("te", "static_cast<$>($)")),
    ("cc", ("te", "const_cast<$>($)")), ("rc", ("te", "reinterpret_cast<$>($)")), ("ti", ("t", "typeid ($)")),
    ("te", ("e", "typeid ($)")), ("st", ("t", "sizeof ($)")), ("sz", ("e", "sizeof ($)")),
    ("at", ("t", "alignof ($)")), ("az", ("e", "alignof ($)")), ("nx", ("e", "noexcept ($)")),
    ("sZ", ("e", "sizeof...($)")), ("sP", ("A", "sizeof...($)")), ("sy", ("ee", "$...[$]")),
    ("tw", ("e", "throw $")), ("tr", ("", "throw")), ("dl", ("e", "delete $")), ("da", ("e", "delete[] $")),
    ("aw", ("e", "co_await $")), ("gs", ("e", "::$")), ("fpT", ("", "this")), ("u", ("iA", "$($)")),
    ("Lb0E", ("", "false")), ("Lb1E", ("", "true")), ("LDnE", ("", "nullptr")), ("LDn0E", ("", "nullptr")),
];

impl Parser<'_> {
    pub fn expression(&mut self) -> Option<Id> {
        self.descend(Self::any_expression)
    }

    fn any_expression(&mut self) -> Option<Id> {
        if let Some((kinds, form)) = self.input.lookup(FORMS) {
            return self.operands(kinds, form).filter(|_| kinds != "f" || self.input.eat("E"));
        } else if self.input.at(&["T"]) {
            return self.template_parameter().and_then(|parameter| self.arguments(parameter));
        } else if self.input.eat("L") {
            return self.literal().filter(|_| self.input.eat("E"));
        } else if self.input.peek(0).is_ascii_digit() || self.input.at(&["on", "dn"]) {
            return self.unresolved_name();
        } else if let Some((operator, count @ 1..)) = { self.input }.lookup(OPERATORS) {
            self.input.take(2);
            let parts = [self.expression()?, self.text(operator)];
            return Some(match count {
                1 => self.form("$($)", &[parts[1], parts[0]]),
                _ => self.expression().map(|right| self.form("($)$($)", &[parts[0], parts[1], right]))?,
            });
        }
        match self.input.take(2)? {
            "sr" => self.scoped_name(),
            "sp" => self.expression().map(|pattern| self.add(Node::Expansion(pattern))),
            "fp" => self.function_parameter(),
            "fL" if self.input.peek(0).is_ascii_digit() => {
                self.input.digits();
                self.input.expect("p").and_then(|()| self.function_parameter())
            }
            code @ ("fl" | "fr" | "fL" | "fR") => {
                let operator = self.input.lookup(OPERATORS).map(|(operator, _)| self.text(operator))?;
                let first = self.expression()?;
                Some(match code {
                    "fl" => self.form("(...$$)", &[operator, first]),
                    "fr" => self.form("($$...)", &[first, operator]),
                    _ => self
                        .expression()
                        .map(|last| self.form("($$...$$)", &[first, operator, operator, last]))?,
                })
            }
            "cv" => {
                let target = self.type_()?;
                let operands =
                    if self.input.eat("_") { self.list("E", Self::expression) } else { self.expression() };
                Some(self.form("($)($)", &[target, operands?]))
            }
            code @ ("nw" | "na") => {
                let parts = [self.list("_", Self::expression)?, self.type_()?];
                let (kinds, form) =
                    self.input.lookup(&[("E", ("", "")), ("pi", ("E", "($)")), ("il", ("E", "{$}"))])?;
                let parts = [parts[0], parts[1], self.operands(kinds, form)?];
                Some(self.form(if code == "nw" { "new ($) $$" } else { "new[] ($) $$" }, &parts))
            }
            // A subobject, or a converted pointer to a member: the symbol has only its offset.
            code @ ("so" | "mc") => {
                let (type_, object) = (self.type_()?, self.expression()?);
                let offset = self.integer().unwrap_or_else(|| self.text("0"));
                self.input.take_while(|byte| matches!(byte, b'_' | b'p' | b'0'..=b'9'));
                self.input.expect("E")?;
                Some(match code {
                    "so" => self.form("$.<$ at offset $>", &[object, type_, offset]),
                    _ => self.form("($)($)", &[type_, object]),
                })
            }
            code @ ("rq" | "rQ") => {
                if code == "rQ" {
                    self.until("_", Self::type_)?;
                }
                self.until("E", Self::requirement).map(|_| self.text("requires {...}"))
            }
            _ => None,
        }
    }

    fn requirement(&mut self) -> Option<Id> {
        match self.input.take(1)? {
            "T" => self.type_(),
            "Q" => self.expression(),
            "X" => {
                let expression = self.expression()?;
                self.input.eat("N");
                if self.input.eat("R") { self.name().map(|(name, _)| name) } else { Some(expression) }
            }
            _ => None,
        }
    }

    fn literal(&mut self) -> Option<Id> {
        let (code, type_) = (self.input, self.type_()?);
        if code.at(&["i"]) {
            self.integer()
        } else if self.input.at(&["E"]) {
            Some(self.form(if code.at(&["A"]) { "\"<$>\"" } else { "$" }, &[type_]))
        } else if code.at(&["f", "d", "e", "g", "DF", "Dh"]) {
            let bits = self.input.take_while(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'));
            let bits = self.text(bits);
            Some(self.form("($)[$]", &[type_, bits]))
        } else {
            self.integer().map(|value| self.form("($)$", &[type_, value]))
        }
    }

    fn function_parameter(&mut self) -> Option<Id> {
        self.cv_qualifiers();
        let number = self.index().map(|index| self.add(Node::Number(index + 1)))?;
        Some(self.form("{parm#$}", &[number]))
    }

    pub fn simple_name(&mut self) -> Option<Id> {
        self.source_name().and_then(|name| self.arguments(name))
    }

    fn unresolved_name(&mut self) -> Option<Id> {
        if self.input.eat("dn") {
            let class = if self.input.peek(0).is_ascii_digit() { self.simple_name() } else { self.type_() };
            return Some(self.form("~$", &[class?]));
        }
        self.input.eat("on");
        self.unqualified_name(None).and_then(|name| self.arguments(name))
    }

    /// GCC writes the scope as a type. Clang lists its parts, which then are not substitutions.
    fn scoped_name(&mut self) -> Option<Id> {
        let is_list = self.input.peek(0).is_ascii_digit() || self.input.at(&["N"]) && self.is_dependent();
        self.is_ambiguous |= is_list;
        let mut scope;
        if is_list && !self.is_gcc {
            scope = if self.input.eat("N") { self.type_()? } else { self.simple_name()? };
            for part in self.until("E", Self::simple_name)? {
                scope = self.add(Node::Nested(scope, part));
            }
        } else {
            scope = self.type_()?;
        }
        self.unresolved_name().map(|name| self.add(Node::Nested(scope, name)))
    }

    /// Whether the nested name that is next starts with a template parameter, a `decltype` or a whole type.
    fn is_dependent(&mut self) -> bool {
        let before = self.input;
        self.input.take(1);
        let is_dependent = self.input.at(&["T", "D", "N"])
            || self.substitution().is_some_and(|id| {
                matches!(self.nodes[id], Node::Parameter(_) | Node::Unbound | Node::Form(..))
            });
        self.input = before;
        is_dependent
    }
}
