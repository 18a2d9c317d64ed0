//! Names that distinguish the binaries that share a file name.

use super::Label;
use crate::model::*;

/// By path and identity. It has only the images whose file name is ambiguous.
#[derive(Clone, Debug, Default)]
pub struct ImageNames(HashMap<(Text, u64), Text>);

fn folders(image: &Image) -> impl Iterator<Item = &str> {
    image.path.rsplit('/').skip(1).filter(|folder| !folder.is_empty())
}

/// `v2/app` by the innermost folder that the others lack, else `app#3fa2c1` by the build.
fn distinct_name(image: &Image, namesakes: &[&Image]) -> String {
    let others =
        || namesakes.iter().filter(|other| (&other.path, other.identity) != (&image.path, image.identity));
    match folders(image).find(|own| others().all(|other| folders(other).all(|theirs| theirs != *own))) {
        Some(folder) => format!("{folder}/{}", image.name()),
        None if others().all(|other| other.path != image.path) => image.path.to_string(),
        None => {
            let id =
                image.build_id.as_ref().filter(|_| others().all(|other| other.build_id != image.build_id));
            format!(
                "{}#{:.6}",
                image.name(),
                id.map_or(format!("{:08x}", image.identity), BuildId::to_string)
            )
        }
    }
}

impl ImageNames {
    pub fn of(tables: &Tables) -> Self {
        /// A test suite can build thousands of programs called `a.out`.
        const MAX_COMPARED: usize = 32;
        let mut by_name = HashMap::<_, Vec<_>>::default();
        let files = tables
            .images
            .iter()
            .filter(|(_, image)| image.kind == ImageKind::Native && image.path.starts_with('/'));
        files.for_each(|(_, image)| by_name.entry(image.name()).or_default().push(image));
        let mut names = HashMap::default();
        for namesakes in by_name.values().filter(|namesakes| namesakes.len() > 1) {
            for image in namesakes {
                let name = match namesakes.len() {
                    ..=MAX_COMPARED => distinct_name(image, namesakes),
                    _ => format!("{}#{:06x}", image.name(), image.identity & 0xff_ffff),
                };
                names.insert((image.path.clone(), image.identity), name.into());
            }
        }
        Self(names)
    }

    pub fn of_label<'a>(&'a self, label: &'a Label) -> &'a Text {
        self.0.get(&(label.path.clone(), label.identity)).unwrap_or(&label.image)
    }

    /// Whether an image has a name, in its plain or its distinct form.
    pub(super) fn is_called(&self, image: &Image, name: &str) -> bool {
        image.name() == name
            || self.0.get(&(image.path.clone(), image.identity)).is_some_and(|own| **own == *name)
    }
}
