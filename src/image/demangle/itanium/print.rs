//! Writing a parsed symbol as C++.

use super::super::cursor::{MAX_DEPTH, MAX_STEPS};
use super::{Id, Node, base_name, last_part};
use crate::model::Text;

/// Without parameters or a return type. A name that is too long stops short, for `Text` to cut.
pub fn name(nodes: &[Node], root: Id) -> Option<String> {
    let mut printer = Printer { nodes, out: String::new(), expansion: None, depth: 0, steps: 0 };
    let outcome = printer.outermost(root);
    (outcome.is_some() || printer.out.len() > Text::MAX_BYTES).then_some(printer.out)
}

/// What template parameters stand for.
#[derive(Clone, Copy)]
enum Scope<'s> {
    None,
    /// A function's arguments, which are themselves written in an outer scope.
    Function(&'s [Id], &'s Scope<'s>),
    /// A lambda's declarations.
    Lambda(&'s [Id]),
}

struct Printer<'p> {
    nodes: &'p [Node<'p>],
    out: String,
    /// The element of a pack that is being written, and the pack's length once one is met.
    expansion: Option<(usize, Option<usize>)>,
    depth: usize,
    steps: usize,
}

impl Printer<'_> {
    fn outermost(&mut self, id: Id) -> Option<()> {
        match self.nodes[id] {
            Node::Form(form, ref parts) => self.form(form, parts, |p, id| p.descend(|p| p.outermost(id))),
            Node::Encoding { name, qualifiers, .. } => {
                self.print(name, Scope::None)?;
                let is_local = matches!(self.nodes[name], Node::Local(..));
                self.write(if is_local { qualifiers.cv } else { "" })?;
                self.write(qualifiers.reference)
            }
            _ => self.print(id, Scope::None),
        }
    }

    fn write(&mut self, text: &str) -> Option<()> {
        self.out.push_str(text);
        (self.out.len() <= Text::MAX_BYTES).then_some(())
    }

    fn descend(&mut self, write: impl FnOnce(&mut Self) -> Option<()>) -> Option<()> {
        (self.depth, self.steps) = (self.depth + 1, self.steps + 1);
        (self.depth <= MAX_DEPTH && self.steps <= MAX_STEPS).then(|| write(self))??;
        self.depth -= 1;
        Some(())
    }

    fn form(&mut self, form: &str, parts: &[Id], print: impl Fn(&mut Self, Id) -> Option<()>) -> Option<()> {
        form.split('$').enumerate().try_for_each(|(index, text)| {
            self.write(text)?;
            parts.get(index).map_or(Some(()), |&part| print(self, part))
        })
    }

    /// Gives whether the last item was an empty pack.
    fn list(&mut self, count: usize, mut print: impl FnMut(&mut Self, usize) -> Option<()>) -> Option<bool> {
        let (start, mut is_empty) = (self.out.len(), false);
        for index in 0..count {
            let before = self.out.len();
            self.write(if before > start { ", " } else { "" })?;
            let item = self.out.len();
            print(self, index)?;
            is_empty = self.out.len() == item;
            if is_empty {
                self.out.truncate(before);
            }
        }
        Some(is_empty)
    }

    /// Replaces a template parameter with its argument.
    fn resolve<'s>(&mut self, mut id: Id, mut scope: Scope<'s>) -> Option<(Id, Scope<'s>)> {
        while let (&Node::Parameter(index), Scope::Function(arguments, outer)) = (&self.nodes[id], scope) {
            (id, scope) = (*arguments.get(index)?, *outer);
            if let (Node::Pack(elements), Some((element, length))) = (&self.nodes[id], &mut self.expansion) {
                *length = Some(elements.len());
                id = elements.get(*element).copied().unwrap_or(id);
            }
        }
        Some((id, scope))
    }

    /// What a pointer points at, and its sign. A reference to a reference is one reference.
    fn pointee<'s>(
        &mut self,
        id: Id,
        mut sign: &'s str,
        scope: Scope<'s>,
    ) -> Option<(Id, &'s str, Scope<'s>)> {
        let (mut id, mut scope) = self.resolve(id, scope)?;
        while let ("&" | "&&", &Node::Pointer(inner, other @ ("&" | "&&"))) = (sign, &self.nodes[id]) {
            (sign, self.steps) = (sign.min(other), self.steps + 1);
            (id, scope) = self.resolve(inner, scope)?;
        }
        Some((id, sign, scope))
    }

    /// What opens the parentheses that a pointer to this type needs, if it needs them.
    fn opening(&mut self, id: Id, scope: Scope) -> Option<&'static str> {
        let (mut id, mut scope) = self.resolve(id, scope)?;
        while let Node::Qualified(inner, _) = self.nodes[id] {
            self.steps += 1;
            (id, scope) = self.resolve(inner, scope)?;
        }
        Some(match self.nodes[id] {
            Node::Array { .. } => " (",
            Node::Function { .. } => "(",
            _ => "",
        })
    }

    fn print(&mut self, id: Id, scope: Scope) -> Option<()> {
        self.left(id, scope)?;
        // `void ()` but `a::b()`, as in the logs that these names are compared with.
        if let Node::Function { result, .. } = self.nodes[id]
            && self.is_nested(result)
        {
            self.out.pop();
        }
        self.right(id, scope)
    }

    fn is_nested(&self, id: Id) -> bool {
        let name = if let Node::Template(name, _) = self.nodes[id] { name } else { id };
        matches!(self.nodes[name], Node::Nested(scope, _) if !matches!(self.nodes[scope], Node::Text("std")))
    }

    /// All but what a declaration has to the right of its name.
    fn left(&mut self, id: Id, scope: Scope) -> Option<()> {
        let (id, scope) = self.resolve(id, scope)?;
        let (nodes, print) = (self.nodes, |p: &mut Self, id| p.print(id, scope));
        self.descend(|p| match nodes[id] {
            Node::Text(text) | Node::Abbreviation(text, _) => p.write(text),
            Node::Number(number) => p.write(&number.to_string()),
            Node::Form(form, ref parts) => p.form(form, parts, print),
            Node::List(ref items) | Node::Pack(ref items) => {
                p.list(items.len(), |p, index| print(p, items[index])).map(drop)
            }
            Node::Nested(outer, inner) | Node::Local(outer, inner) => p.form("$::$", &[outer, inner], print),
            Node::Tagged(name, tag) => p.form("$$", &[name, tag], print),
            Node::Structor(prefix, class) => {
                p.write(prefix)?;
                if let Node::Abbreviation(_, name) = nodes[class] { p.write(name) } else { print(p, class) }
            }
            Node::Conversion(target) => p.form("operator $", &[target], print),
            Node::Module(inner) | Node::Declaration(inner, _) => print(p, inner),
            Node::Lambda { ref head, parameters, number } => p.lambda(head, parameters, number),
            Node::Template(name, ref arguments) => p.template(name, arguments, scope),
            Node::Parameter(index) => {
                let Scope::Lambda(head) = scope else { return None };
                match head.get(index).map(|&declaration| &nodes[declaration]) {
                    Some(Node::Declaration(_, name)) => p.write(&format!("{name}{index}")),
                    _ => p.write(&format!("auto:{}", index + 1)),
                }
            }
            Node::Unbound => None,
            Node::Expansion(pattern) => p.expand(pattern, scope),
            Node::Encoding { name, parameters, qualifiers } => {
                let inner = match &nodes[last_part(nodes, name)] {
                    Node::Template(_, arguments) => Scope::Function(arguments, &scope),
                    _ => scope,
                };
                print(p, name)?;
                p.form("($)", &[parameters], |p, id| p.print(id, inner))?;
                p.write(qualifiers.cv)?;
                p.write(qualifiers.reference)
            }
            Node::Pointer(target, sign) => {
                let (target, sign, scope) = p.pointee(target, sign, scope)?;
                p.left(target, scope)?;
                p.opening(target, scope).and_then(|opening| p.write(opening))?;
                p.write(sign)
            }
            Node::MemberPointer { class, member } => {
                p.left(member, scope)?;
                let opening = p.opening(member, scope)?;
                p.write(if opening.is_empty() { " " } else { opening })?;
                p.form("$::*", &[class], print)
            }
            Node::Qualified(inner, cv) => {
                p.left(inner, scope)?;
                // An argument may have the qualifier already.
                if p.out.ends_with(cv) { Some(()) } else { p.write(cv) }
            }
            Node::Array { element, .. } => p.left(element, scope),
            Node::Function { result, .. } => {
                p.left(result, scope)?;
                let end = p.out.len();
                p.right(result, scope)?;
                let is_wrapped = p.out.drain(end..).next().is_some();
                p.write(if is_wrapped { "" } else { " " })
            }
        })
    }

    fn right(&mut self, id: Id, scope: Scope) -> Option<()> {
        let (id, scope) = self.resolve(id, scope)?;
        let print = |p: &mut Self, id| p.print(id, scope);
        let close = |p: &mut Self, target, scope| {
            let is_open = !p.opening(target, scope)?.is_empty();
            p.write(if is_open { ")" } else { "" })?;
            p.right(target, scope)
        };
        self.descend(|p| match p.nodes[id] {
            Node::Pointer(target, sign) => {
                p.pointee(target, sign, scope).and_then(|(id, _, scope)| close(p, id, scope))
            }
            Node::MemberPointer { member, .. } => close(p, member, scope),
            Node::Qualified(inner, _) => p.right(inner, scope),
            Node::Array { element, length } => {
                p.form(if p.out.ends_with(']') { "[$]" } else { " [$]" }, &[length], print)?;
                p.right(element, scope)
            }
            Node::Function { result, parameters, qualifiers, exceptions } => {
                p.form("($)", &[parameters], print)?;
                p.write(qualifiers.cv)?;
                p.write(qualifiers.reference)?;
                print(p, exceptions)?;
                p.right(result, scope)
            }
            _ => Some(()),
        })
    }

    fn template(&mut self, name: Id, arguments: &[Id], scope: Scope) -> Option<()> {
        let is_conversion = matches!(self.nodes[base_name(self.nodes, name)], Node::Conversion(_));
        self.print(name, if is_conversion { Scope::Function(arguments, &scope) } else { scope })?;
        self.write(if self.out.ends_with('<') { " <" } else { "<" })?;
        let ends_empty = self.list(arguments.len(), |p, index| p.print(arguments[index], scope))?;
        self.write(if self.out.ends_with('>') && !ends_empty { " >" } else { ">" })
    }

    fn lambda(&mut self, head: &[Id], parameters: Id, number: usize) -> Option<()> {
        let scope = Scope::Lambda(head);
        self.write(if head.is_empty() { "{lambda" } else { "{lambda<" })?;
        self.list(head.len(), |p, index| {
            let Node::Declaration(kind, name) = p.nodes[head[index]] else { return None };
            p.print(kind, scope)?;
            p.write(&format!(" {name}{index}"))
        })?;
        self.form(if head.is_empty() { "($)" } else { ">($)" }, &[parameters], |p, id| p.print(id, scope))?;
        self.write(&format!("#{number}}}"))
    }

    /// Writing the pattern once shows how long its pack is.
    fn expand(&mut self, pattern: Id, scope: Scope) -> Option<()> {
        let (outer, start) = (self.expansion.replace((0, None)), self.out.len());
        self.print(pattern, scope)?;
        match self.expansion?.1 {
            None => self.write("...")?,
            Some(0) => self.out.truncate(start),
            Some(length) => {
                for element in 1..length {
                    self.expansion = Some((element, None));
                    self.form(", $", &[pattern], |p, id| p.print(id, scope))?;
                }
            }
        }
        self.expansion = outer;
        Some(())
    }
}
