//! The rules for types.

use super::{Id, Node, Parser, Qualifiers};

#[rustfmt::skip]
const BUILTINS: &[(&str, &str)] = &[
    ("v", "void"), ("w", "wchar_t"), ("b", "bool"), ("c", "char"), ("a", "signed char"),
    ("h", "unsigned char"), ("s", "short"), ("t", "unsigned short"), ("i", "int"), ("j", "unsigned int"),
    ("l", "long"), ("m", "unsigned long"), ("x", "long long"), ("y", "unsigned long long"),
    ("n", "__int128"), ("o", "unsigned __int128"), ("f", "float"), ("d", "double"), ("e", "long double"),
    ("g", "__float128"), ("z", "..."), ("Dd", "decimal64"), ("De", "decimal128"), ("Df", "decimal32"),
    ("Dh", "half"), ("Di", "char32_t"), ("Ds", "char16_t"), ("Du", "char8_t"), ("Da", "auto"),
    ("Dc", "decltype(auto)"), ("Dn", "std::nullptr_t"), ("DF16b", "std::bfloat16_t"), ("DF16_", "_Float16"),
    ("DF32_", "_Float32"), ("DF64_", "_Float64"), ("DF128_", "_Float128"), ("DF32x", "_Float32x"),
    ("DF64x", "_Float64x"),
];
/// With their operands, as for `Parser::operands`.
#[rustfmt::skip]
const COMPOUNDS: &[(&str, (&str, &str))] = &[
    ("C", ("t", "$ complex")), ("G", ("t", "$ imaginary")), ("Dk", ("n", "$ auto")),
    ("DK", ("n", "$ decltype(auto)")), ("Ts", ("n", "struct $")), ("Tu", ("n", "union $")),
    ("Te", ("n", "enum $")), ("Dy", ("te", "$...[$]")),
];
#[rustfmt::skip]
const CV_QUALIFIERS: &[(&str, &str)] = &[
    ("rVK", " const volatile restrict"), ("rV", " volatile restrict"), ("rK", " const restrict"),
    ("r", " restrict"), ("VK", " const volatile"), ("V", " volatile"), ("K", " const"),
];
const FUNCTIONS: &[&str] = &["F", "Do", "DO", "Dw", "Dx"];

impl Parser<'_> {
    pub fn cv_qualifiers(&mut self) -> &'static str {
        self.input.lookup(CV_QUALIFIERS).unwrap_or_default()
    }

    pub fn type_(&mut self) -> Option<Id> {
        if let Some(builtin) = self.input.lookup(BUILTINS) {
            return Some(self.text(builtin));
        }
        let mut rest = self.input;
        if self.input.at(&["S"]) && !self.input.at(&["St"]) {
            let id = self.substitution()?;
            if !matches!(self.nodes[id], Node::Module(_)) && !self.has_arguments(id) {
                return Some(id);
            }
            std::mem::swap(&mut self.input, &mut rest);
        }
        self.descend(Self::new_type).map(|id| self.substitutable(id))
    }

    fn has_arguments(&self, id: Id) -> bool {
        self.input.at(&["I"]) && !(self.in_conversion && matches!(self.nodes[id], Node::Parameter(_)))
    }

    fn new_type(&mut self) -> Option<Id> {
        let cv = self.cv_qualifiers();
        let node = if self.input.at(FUNCTIONS) {
            self.function(cv)?
        } else if !cv.is_empty() {
            Node::Qualified(self.type_()?, cv)
        } else if let Some(sign) = self.input.lookup(&[("P", "*"), ("R", "&"), ("O", "&&")]) {
            Node::Pointer(self.type_()?, sign)
        } else if let Some((kinds, form)) = self.input.lookup(COMPOUNDS) {
            return self.operands(kinds, form);
        } else if self.input.eat("M") {
            Node::MemberPointer { class: self.type_()?, member: self.type_()? }
        } else if self.input.eat("A") {
            Node::Array { length: self.dimension()?, element: self.type_()? }
        } else if self.input.eat("Dp") {
            Node::Expansion(self.type_()?)
        } else if self.input.eat("Dt") || self.input.eat("DT") {
            return self.operands("E", "decltype ($)");
        } else if self.input.eat("Dv") {
            // GCC writes an underscore before an expression too.
            self.input.eat("_");
            let length = self.dimension()?;
            Node::Form("$ __vector($)", vec![self.type_()?, length])
        } else if let Some(form) =
            self.input.lookup(&[("DB", "signed _BitInt($)"), ("DU", "unsigned _BitInt($)")])
        {
            Node::Form(form, vec![self.dimension()?])
        } else if self.input.eat("u") {
            return self.simple_name();
        } else if self.input.at(&["U"]) && self.input.peek(1).is_ascii_digit() {
            self.input.take(1);
            let qualifier = self.simple_name()?;
            Node::Form("$ $", vec![self.type_()?, qualifier])
        } else if self.input.at(&["T"]) {
            let parameter = self.template_parameter()?;
            if !self.has_arguments(parameter) {
                return Some(parameter);
            }
            self.substitutable(parameter);
            return self.arguments(parameter);
        } else if self.input.peek(0).is_ascii_lowercase() {
            return None;
        } else {
            return self.name().map(|(name, _)| name);
        };
        Some(self.add(node))
    }

    fn dimension(&mut self) -> Option<Id> {
        let size = match self.input.digits() {
            "" if !self.input.at(&["_"]) => self.expression()?,
            digits => self.text(digits),
        };
        self.input.eat("_").then_some(size)
    }

    fn function(&mut self, cv: &'static str) -> Option<Node<'static>> {
        let table = [("Do", ("", " noexcept")), ("DO", ("E", " noexcept($)")), ("Dw", ("T", " throw($)"))];
        let (kinds, form) = self.input.lookup(&table).unwrap_or_default();
        let exceptions = self.operands(kinds, form)?;
        self.input.eat("Dx");
        self.input.expect("F")?;
        self.input.eat("Y");
        let (result, parameters) = (self.type_()?, self.parameters()?);
        let reference = self.input.lookup(&[("E", ""), ("RE", " &"), ("OE", " &&")])?;
        Some(Node::Function { result, parameters, qualifiers: Qualifiers { cv, reference }, exceptions })
    }

    pub fn parameters(&mut self) -> Option<Id> {
        let mut types = Vec::from_iter(if self.input.eat("v") { None } else { Some(self.type_()?) });
        while !self.input.0.is_empty() && !self.input.at(&["E", "Q", ".", "RE", "OE"]) {
            types.push(self.type_()?);
        }
        Some(self.add(Node::List(types)))
    }
}
