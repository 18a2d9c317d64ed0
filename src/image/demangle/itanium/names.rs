//! The rules for names, their template arguments, and substitutions.

use super::expressions::OPERATORS;
use super::{Id, Node, Parser, Qualifiers, base_name};

const ABBREVIATIONS: &[(&str, (&str, &str))] = &[
    ("Sa", ("std::allocator", "allocator")),
    ("Sb", ("std::basic_string", "basic_string")),
    ("Ss", ("std::string", "string")),
    ("Si", ("std::basic_istream<char, std::char_traits<char> >", "basic_istream")),
    ("So", ("std::ostream", "ostream")),
    ("Sd", ("std::basic_iostream<char, std::char_traits<char> >", "basic_iostream")),
];
const DECLARATIONS: &[&str] = &["Ty", "Tk", "Tn", "Tt", "Tp"];

impl Parser<'_> {
    /// With the qualifiers that it has if it is a member function's.
    pub fn name(&mut self) -> Option<(Id, Qualifiers)> {
        if self.input.eat("N") {
            return self.nested_name();
        } else if self.input.eat("Z") {
            return self.local_name();
        }
        let (mut name, is_new) = self.part(None)?;
        if self.input.at(&["I"]) {
            self.substitutions.extend(is_new.then_some(name));
            name = self.arguments(name)?;
        }
        Some((name, Qualifiers::default()))
    }

    fn nested_name(&mut self) -> Option<(Id, Qualifiers)> {
        // An explicit object parameter is listed like any other.
        self.input.eat("H");
        let cv = self.cv_qualifiers();
        let reference = self.input.lookup(&[("R", " &"), ("O", " &&")]).unwrap_or_default();
        let mut scope = None;
        loop {
            let (name, is_new) = match (scope, self.input.peek(0)) {
                (Some(template), b'I') => (self.arguments(template)?, true),
                (None, b'T') => (self.template_parameter()?, true),
                (None, b'D') if self.input.at(&["Dt", "DT"]) => (self.type_()?, false),
                _ => self.part(scope)?,
            };
            if self.input.eat("E") {
                return Some((name, Qualifiers { cv, reference }));
            }
            self.substitutions.extend(is_new.then_some(name));
            // Marks a variable as the scope of a lambda in its initialiser.
            self.input.eat("M");
            scope = Some(name);
        }
    }

    fn local_name(&mut self) -> Option<(Id, Qualifiers)> {
        let mut scope = self.descend(Self::encoding)?;
        self.input.expect("E")?;
        if self.input.at(&["d"]) && matches!(self.input.peek(1), b'_' | b'0'..=b'9') {
            self.input.take(1);
            let number = self.index().map(|index| self.add(Node::Number(index + 1)))?;
            scope = self.form("$::{default arg#$}", &[scope, number]);
        }
        // The entity is not itself local, which also bounds the recursion.
        let (entity, qualifiers) = (!self.input.at(&["Z"])).then(|| self.name())??;
        self.discriminator();
        Some((self.add(Node::Local(scope, entity)), qualifiers))
    }

    fn discriminator(&mut self) {
        let mut rest = self.input;
        if rest.eat("_") && rest.peek(0).is_ascii_digit() && rest.take(1).is_some()
            || rest.eat("_") && rest.number().is_some() && rest.eat("_")
        {
            self.input = rest;
        }
    }

    /// The next part of a name, joined to its scope, and whether it is more than a substitution.
    fn part(&mut self, mut scope: Option<Id>) -> Option<(Id, bool)> {
        if scope.is_none() && self.input.eat("St") {
            scope = Some(self.text("std"));
        }
        let mut module = None;
        if self.input.at(&["S"]) {
            match self.substitution()? {
                id if matches!(self.nodes[id], Node::Module(_)) => module = Some(id),
                id => return scope.is_none().then_some((id, false)),
            }
        }
        let module = self.module(module)?;
        let is_friend = self.input.eat("F");
        let is_internal = self.input.eat("L");
        let mut name = self.unqualified_name(scope)?;
        if is_internal {
            self.discriminator();
        }
        let mut tags = Vec::from_iter(module.map(|module| self.form("@$", &[module])));
        tags.extend(is_friend.then(|| self.text("[friend]")));
        while self.input.eat("B") {
            tags.push(self.operands("i", "[abi:$]")?);
        }
        for tag in tags {
            name = self.add(Node::Tagged(name, tag));
        }
        Some((scope.map_or(name, |scope| self.add(Node::Nested(scope, name))), true))
    }

    /// Extends the name of a module with the parts that are next, if any are.
    pub fn module(&mut self, mut module: Option<Id>) -> Option<Option<Id>> {
        while let Some(form) = self.input.lookup(&[("WP", "$:$"), ("W", "$.$")]) {
            let part = self.source_name()?;
            let name = module.map_or(part, |module| self.form(form, &[module, part]));
            module = Some(self.add(Node::Module(name)));
            self.substitutions.extend(module);
        }
        Some(module)
    }

    pub fn source_name(&mut self) -> Option<Id> {
        let name = self.input.identifier()?;
        Some(self.text(if name.starts_with("_GLOBAL__N") { "(anonymous namespace)" } else { name }))
    }

    pub fn unqualified_name(&mut self, scope: Option<Id>) -> Option<Id> {
        if self.input.peek(0).is_ascii_digit() {
            self.source_name()
        } else if self.input.eat("DC") {
            self.list("E", Self::source_name).map(|names| self.form("[$]", &[names]))
        } else if let Some(code) = ["CI", "C", "D"].into_iter().find(|code| self.input.eat(code)) {
            self.input.take(1).filter(|variant| ("0"..="5").contains(variant))?;
            // The base class that a constructor is inherited from.
            if code == "CI" {
                self.type_()?;
            }
            let class = base_name(&self.nodes, scope?);
            Some(self.add(Node::Structor(if code == "D" { "~" } else { "" }, class)))
        } else if self.input.eat("Ut") {
            let number = self.index().map(|index| self.add(Node::Number(index + 1)))?;
            Some(self.form("{unnamed type#$}", &[number]))
        } else if self.input.eat("Ul") {
            self.lambda()
        } else if self.input.eat("cv") {
            let outer = std::mem::replace(&mut self.in_conversion, true);
            let target = self.type_()?;
            self.in_conversion = outer;
            Some(self.add(Node::Conversion(target)))
        } else if self.input.eat("li") {
            self.operands("i", "operator\"\" $")
        } else {
            let (operator, _) = self.input.lookup(OPERATORS)?;
            let form = if operator.starts_with(char::is_alphabetic) { "operator $" } else { "operator$" };
            let operator = self.text(operator);
            Some(self.form(form, &[operator]))
        }
    }

    fn lambda(&mut self) -> Option<Id> {
        let (head, parameters) = (self.template_head()?, self.parameters()?);
        self.requires_clause()?;
        self.input.expect("E")?;
        self.index().map(|index| self.add(Node::Lambda { head, parameters, number: index + 1 }))
    }

    fn template_head(&mut self) -> Option<Vec<Id>> {
        let mut head = Vec::new();
        while self.input.at(DECLARATIONS) {
            head.push(self.descend(Self::declaration)?);
        }
        self.requires_clause().map(|()| head)
    }

    fn declaration(&mut self) -> Option<Id> {
        let (kind, name) = match self.input.take(2)? {
            "Ty" => (self.text("typename"), "$T"),
            "Tk" => (self.name()?.0, "$T"),
            "Tn" => (self.type_()?, "$N"),
            "Tt" => {
                let head = self.template_head().filter(|_| self.input.eat("E"))?;
                let head = self.add(Node::List(head));
                (self.form("template<$> class", &[head]), "$TT")
            }
            "Tp" => {
                let element = self.descend(Self::declaration)?;
                let Node::Declaration(kind, name) = self.nodes[element] else { return None };
                (self.form("$...", &[kind]), name)
            }
            _ => return None,
        };
        Some(self.add(Node::Declaration(kind, name)))
    }

    /// The template with its arguments, if any are next.
    pub fn arguments(&mut self, template: Id) -> Option<Id> {
        if !self.input.eat("I") {
            return Some(template);
        } else if matches!(self.nodes[template], Node::Template(..)) {
            return None;
        }
        let (outer, mut arguments) = (std::mem::take(&mut self.in_conversion), Vec::new());
        while !self.input.at(&["E", "Q"]) {
            arguments.push(self.descend(Self::template_argument)?);
        }
        self.requires_clause()?;
        self.input.expect("E")?;
        self.in_conversion = outer;
        Some(self.add(Node::Template(template, arguments)))
    }

    pub fn template_argument(&mut self) -> Option<Id> {
        if self.input.at(DECLARATIONS) {
            self.descend(Self::declaration)?;
        }
        if self.input.eat("X") {
            self.expression().filter(|_| self.input.eat("E"))
        } else if self.input.eat("J") || self.input.eat("I") {
            self.until("E", Self::template_argument).map(|elements| self.add(Node::Pack(elements)))
        } else if self.input.at(&["L"]) {
            self.expression()
        } else {
            self.type_()
        }
    }

    pub fn template_parameter(&mut self) -> Option<Id> {
        self.input.expect("T")?;
        if self.input.eat("L") {
            self.index().and_then(|_| self.index()).map(|_| self.add(Node::Unbound))
        } else {
            self.index().map(|index| self.add(Node::Parameter(index)))
        }
    }

    pub fn substitution(&mut self) -> Option<Id> {
        if let Some((name, constructor)) = self.input.lookup(ABBREVIATIONS) {
            return Some(self.add(Node::Abbreviation(name, constructor)));
        }
        self.input.expect("S")?;
        let index = match self.input.take_while(|byte| byte.is_ascii_digit() || byte.is_ascii_uppercase()) {
            "" => 0,
            digits => usize::from_str_radix(digits, 36).ok()?.checked_add(1)?,
        };
        self.input.expect("_")?;
        self.substitutions.get(index).copied()
    }
}
