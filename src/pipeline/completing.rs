//! Adds the names and lines that a log lacks and debuginfod has, in a segment after its last.

use super::{Delivery, Stream};
use crate::debuginfod::Debuginfod;
use crate::failure::Result;
use crate::image::{Binary, Lines, Root, fetchable};
use crate::model::*;
use std::sync::Arc;

#[derive(Clone, Copy, Default)]
struct Known {
    has_name: bool,
    has_lines: bool,
}

pub struct Completing {
    /// Until it has ended.
    log: Option<Box<dyn Stream>>,
    root: Option<Root>,
    with_lines: bool,
    catalog: Catalog,
    /// Those that outlast a segment.
    locations: indexmap::IndexMap<Image, HashMap<Location, Known>>,
}

impl Completing {
    pub fn wrap(log: Box<dyn Stream>, root: Option<Root>, with_lines: bool) -> Box<dyn Stream> {
        if Debuginfod::get().is_none() {
            return log;
        }
        Box::new(Self {
            log: Some(log),
            root,
            with_lines,
            catalog: Catalog::default(),
            locations: Default::default(),
        })
    }

    fn keep_segment(&mut self) {
        let tables = &self.catalog.tables;
        for (id, location) in
            tables.locations.iter().filter(|&(id, _)| fetchable(tables.image_at(id)).is_some())
        {
            let of_image = self.locations.entry(tables.image_at(id).clone()).or_default();
            let known = of_image.entry(Location { image: ImageId::at(0), ..*location }).or_default();
            known.has_name |=
                tables.function_at(id).is_some_and(|function| tables.functions[function].name.is_some());
            known.has_lines |= !tables.lines_at(id).is_empty();
        }
    }

    fn complete(&self, image: &Image, locations: &HashMap<Location, Known>, out: &mut Emitter) {
        let wants_lines = self.with_lines && !locations.values().any(|known| known.has_lines);
        if !wants_lines && locations.values().all(|known| known.has_name) {
            return;
        }
        let binary = Arc::new(Binary::of_logged(image, self.root.clone()));
        binary.fetch_debug_file(wants_lines);
        binary.load_symbols();
        let lines = wants_lines.then(|| Lines::load(&binary)).flatten();
        for (location, known) in locations {
            let Some(address) = image.instruction_at(location.site()) else { continue };
            out.restart_if_due(Time(0));
            let image = out.image(image);
            let (id, _) = out.location(Location { image, ..*location });
            if let Some(symbol) =
                binary.symbol(address, || None).filter(|symbol| !known.has_name && symbol.name.is_some())
            {
                out.name(id, &Function { image, start: symbol.start, size: symbol.size, name: symbol.name });
            }
            out.lines(id, &lines.as_ref().map(|lines| lines.at(address)).unwrap_or_default());
        }
    }
}

impl Stream for Completing {
    fn next(&mut self) -> Result<Option<Delivery>> {
        let Some(log) = &mut self.log else { return Ok(None) };
        if let Some(delivery) = log.next()? {
            for record in &delivery.records {
                match record {
                    Record::Fact(_) | Record::Define(Definition::Stack(_)) => continue,
                    Record::Restart => self.keep_segment(),
                    _ => {}
                }
                self.catalog.absorb_briefly(record.clone());
            }
            return Ok(Some(delivery));
        }
        self.log = None;
        self.keep_segment();
        let mut out = Emitter::default();
        self.catalog.about.metas().for_each(|meta| out.meta(meta));
        self.locations.iter().for_each(|(image, locations)| self.complete(image, locations, &mut out));
        Debuginfod::get()
            .into_iter()
            .flat_map(Debuginfod::take_notices)
            .for_each(|notice| out.meta(notice.into()));
        let records = [Record::Restart].into_iter().chain(out.take()).collect();
        Ok(Some(Delivery { records, has_late_names: true, has_late_lines: true, is_naming: false }))
    }
}
