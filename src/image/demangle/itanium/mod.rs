//! C++ symbols, as in the Itanium ABI and what GCC and Clang have added to it, up to C++23.
//!
//! The `cpp_demangle` crate reads little of C++20, and misnames inheriting constructors, lambdas in default
//! arguments and functions with parameter packs.

mod expressions;
mod names;
mod parser;
mod print;
mod types;

use super::cursor::MAX_DEPTH;
use parser::Parser;

/// An index into the nodes. A substitution is the same node in another place.
type Id = usize;

enum Node<'a> {
    Text(&'a str),
    Number(usize),
    /// Each `$` stands for the next node.
    Form(&'static str, Vec<Id>),
    /// Separated by commas.
    List(Vec<Id>),
    Nested(Id, Id),
    /// An entity in a function.
    Local(Id, Id),
    /// A name and its ABI tag, its module or the like.
    Tagged(Id, Id),
    /// A name in `std`, and that of its constructor.
    Abbreviation(&'static str, &'static str),
    /// A constructor or destructor.
    Structor(&'static str, Id),
    Conversion(Id),
    Module(Id),
    Lambda {
        head: Vec<Id>,
        parameters: Id,
        number: usize,
    },
    /// A template parameter of a lambda: what kind it is, and the start of the name we give it.
    Declaration(Id, &'static str),
    Template(Id, Vec<Id>),
    /// Its argument depends on where it is used, which a substitution can change.
    Parameter(usize),
    /// A parameter of a template that the symbol gives no arguments for, which cannot be shown.
    Unbound,
    Pack(Vec<Id>),
    Expansion(Id),
    Encoding {
        name: Id,
        parameters: Id,
        qualifiers: Qualifiers,
    },
    /// Also a reference.
    Pointer(Id, &'static str),
    MemberPointer {
        class: Id,
        member: Id,
    },
    Qualified(Id, &'static str),
    Array {
        element: Id,
        length: Id,
    },
    Function {
        result: Id,
        parameters: Id,
        qualifiers: Qualifiers,
        exceptions: Id,
    },
}

#[derive(Clone, Copy, Default)]
struct Qualifiers {
    cv: &'static str,
    reference: &'static str,
}

pub fn demangle(symbol: &str) -> Option<String> {
    let read = |is_gcc| {
        let mut parser = Parser::new(symbol, is_gcc);
        (parser.symbol().map(|root| print::name(&parser.nodes, root)), parser.is_ambiguous)
    };
    // The compilers differ in how they write `T::a::b`, and so in what later substitutions stand for.
    match read(false) {
        (name, false) => name?,
        (clang, true) => match (clang, read(true).0) {
            (Some(clang), Some(gcc)) if clang != gcc => None,
            (clang, gcc) => clang.or(gcc)?,
        },
    }
}

/// A name without its scopes.
fn last_part(nodes: &[Node], mut id: Id) -> Id {
    while let Node::Nested(_, inner) | Node::Local(_, inner) = nodes[id] {
        id = inner;
    }
    id
}

/// A name without its scopes, arguments and tags.
fn base_name(nodes: &[Node], id: Id) -> Id {
    (0..MAX_DEPTH)
        .try_fold(id, |id, _| match nodes[last_part(nodes, id)] {
            Node::Template(inner, _) | Node::Tagged(inner, _) => Ok(inner),
            _ => Err(last_part(nodes, id)),
        })
        .unwrap_or_else(|base| base)
}
